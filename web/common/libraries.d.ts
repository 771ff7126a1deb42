// What the pages use of marked, KaTeX and Prism, which the build adds to common/.

declare namespace marked {
  interface Token {
    type: string;
    raw: string;
    text: string;
    tokens?: Token[];
    href: string;
    depth: 1 | 2 | 3 | 4 | 5 | 6;
    lang?: string;
    ordered: boolean;
    start: number | "";
    items: Token[];
    task?: boolean;
    checked?: boolean;
    align: (string | null)[];
    header: Token[];
    rows: Token[][];
  }

  class Tokenizer {
    emStrong(...parts: string[]): Token | undefined;
  }

  class Lexer {
    constructor(options: { gfm: boolean; breaks: boolean; tokenizer: Tokenizer });
    lex(source: string): Token[];
  }
}

declare namespace katex {
  /** An element has a `type`, a text has `text`, a space has `width`, and a fragment has none. */
  interface Node {
    type?: string;
    attributes?: Record<string, string>;
    children?: Node[];
    text?: string;
    width?: number;
  }

  function __renderToDomTree(tex: string, options: object): Node;
}

declare namespace Prism {
  type Content = string | Token | (string | Token)[];

  interface Token {
    type: string;
    alias?: string | string[];
    content: Content;
  }

  const languages: Record<string, object>;
  let tokenize: (code: string, grammar: object) => (string | Token)[];
}
