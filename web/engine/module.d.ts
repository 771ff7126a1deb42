// What Emscripten writes as module.js, beside module.wasm.

export default function start(options: {
  instantiateWasm(
    imports: WebAssembly.Imports,
    receive: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
  ): void;
}): Promise<unknown>;
