"""Answers a data set of prompts on a Ray cluster.

    python deploy/ray_data.py prompts.jsonl answers/ -m rwkv7-g1-1.5b --workers 8 --gpus 1

Each input line has a `prompt`. Its output line adds `text` and `finish_reason`.
"""

import argparse
from typing import Any

import godwit
import ray


class Answerer:
    """One model for the life of a worker. The engine batches each list of prompts."""

    def __init__(self, model: str, threads: int, options: dict[str, Any]) -> None:
        self.model = godwit.Model(model, threads=threads)
        self.options = options

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        answers = self.model.generate([str(prompt) for prompt in batch["prompt"]], **self.options)
        return batch | {
            "text": [answer.text for answer in answers],
            "finish_reason": [answer.finish_reason for answer in answers],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input", help="a JSON Lines file, or a folder of them")
    parser.add_argument("output", help="a folder")
    parser.add_argument("-m", "--model", required=True)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=1, help="for each worker")
    parser.add_argument("--gpus", type=int, default=0, help="for each worker")
    parser.add_argument("--batch-size", type=int, default=4096)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--temperature", type=float, default=1)
    flags = parser.parse_args()

    options = {"max_tokens": flags.max_tokens, "temperature": flags.temperature}
    ray.data.read_json(flags.input, lines=True).map_batches(
        Answerer,
        fn_constructor_args=(flags.model, flags.cpus, options),
        batch_size=flags.batch_size,
        compute=ray.data.ActorPoolStrategy(size=flags.workers),
        num_cpus=flags.cpus,
        num_gpus=flags.gpus,
    ).write_json(flags.output)


if __name__ == "__main__":
    main()
