// What the pages use of marked 4, which the build adds as common/marked.js.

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

  class Tokenizer {}

  class Lexer {
    constructor(options: { gfm: boolean; breaks: boolean; tokenizer: Tokenizer });
    lex(source: string): Token[];
  }
}
