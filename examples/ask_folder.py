#!/usr/bin/env python3
"""Answers a question from a folder of .txt and .md files: embed, rerank, then chat."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import godwit

TASK = "Given a question, retrieve passages that answer it"
PASSAGE_CHARACTERS = 1500
CANDIDATES = 20


def passages_of(text: str) -> Iterator[str]:
    """Whole paragraphs, about PASSAGE_CHARACTERS at a time."""
    passage = ""
    for paragraph in text.split("\n\n"):
        if passage and len(passage) + len(paragraph) > PASSAGE_CHARACTERS:
            yield passage
            passage = ""
        passage += "\n\n" + paragraph if passage else paragraph
    if passage.strip():
        yield passage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    parser.add_argument("--model", default="rwkv7-g1-1.5b")
    parser.add_argument("--embedder", default="rwkv7-emb-0.1b")
    parser.add_argument("--reranker", default="rwkv7-reranker-0.1b")
    parser.add_argument("--passages", type=int, default=3, help="how many the model reads")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    files = sorted(file for file in args.folder.rglob("*") if file.suffix in (".txt", ".md"))
    passages = [
        (file.name, passage)
        for file in files
        for passage in passages_of(file.read_text(encoding="utf-8-sig"))
    ]
    if not passages:
        parser.error(f"{args.folder} has no text in .txt or .md files")

    with godwit.Model(args.embedder, reranker=args.reranker, device=args.device) as embedder:
        vectors = embedder.embed([text for _, text in passages])
        nearness = vectors @ embedder.embed(args.question, instruction=TASK)
        near = [passages[i] for i in (-nearness).argsort()[:CANDIDATES]]
        relevance = embedder.rerank(args.question, [text for _, text in near])
        best = [near[i] for i in (-relevance).argsort()[: args.passages]]

    context = "\n".join(text for _, text in best)
    with godwit.Model(args.model, device=args.device) as model:
        prompt = f"{context}\nAnswer from the text above: {args.question}"
        print(model.chat(prompt, temperature=0).text)
    print("Sources:", ", ".join(dict.fromkeys(name for name, _ in best)))


if __name__ == "__main__":
    main()
