// What the engine uses of WebGPU and of JSPI, which TypeScript's own library lacks.

declare namespace WebAssembly {
  const Suspending: new (waiting: Function) => Function;
  function promising(exported: Function): () => Promise<void>;
}

interface Navigator {
  gpu?: { requestAdapter(options?: object): Promise<GPUAdapter | null> };
}

declare const GPUBufferUsage: Record<
  "MAP_READ" | "COPY_SRC" | "COPY_DST" | "UNIFORM" | "STORAGE",
  number
>;
declare const GPUMapMode: { READ: number };
declare const GPUShaderStage: { COMPUTE: number };

interface GPUAdapter {
  features: ReadonlySet<string>;
  limits: Record<string, number>;
  info: { vendor: string; architecture: string; description: string; isFallbackAdapter?: boolean };
  requestDevice(descriptor: object): Promise<GPUDevice>;
}

interface GPUDevice {
  lost: Promise<{ message: string }>;
  queue: {
    submit(commands: object[]): void;
    writeBuffer(buffer: GPUBuffer, offset: number, data: Uint8Array): void;
    onSubmittedWorkDone(): Promise<void>;
  };
  pushErrorScope(filter: "validation" | "out-of-memory"): void;
  popErrorScope(): Promise<{ message: string } | null>;
  createBuffer(descriptor: { size: number; usage: number }): GPUBuffer;
  createShaderModule(descriptor: { label: string; code: string }): GPUShaderModule;
  createBindGroupLayout(descriptor: object): object;
  createPipelineLayout(descriptor: object): object;
  createComputePipelineAsync(descriptor: object): Promise<GPUComputePipeline>;
  createBindGroup(descriptor: object): object;
  createCommandEncoder(): GPUCommandEncoder;
}

interface GPUShaderModule {
  getCompilationInfo(): Promise<{ messages: { type: string; lineNum: number; message: string }[] }>;
}

interface GPUComputePipeline {
  getBindGroupLayout(index: number): object;
}

interface GPUBuffer {
  size: number;
  mapAsync(mode: number, offset: number, size: number): Promise<void>;
  getMappedRange(offset: number, size: number): ArrayBuffer;
  unmap(): void;
  destroy(): void;
}

interface GPUCommandEncoder {
  clearBuffer(buffer: GPUBuffer, offset: number, size: number): void;
  copyBufferToBuffer(from: GPUBuffer, start: number, to: GPUBuffer, at: number, size: number): void;
  beginComputePass(): {
    setPipeline(pipeline: GPUComputePipeline): void;
    setBindGroup(index: number, group: object): void;
    dispatchWorkgroups(x: number, y: number, z: number): void;
    end(): void;
  };
  finish(): object;
}
