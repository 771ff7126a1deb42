// The browser's WebGPU, as src/browser/gpu.cpp uses it. Objects are known there by number.

import { ADAPTER_OPTIONS, NO_ADAPTER } from "./support.js";

/** In the order of Access, in gpu.hpp. */
const BINDING_TYPES = ["uniform", "read-only-storage", "storage"];

const FEATURES = ["shader-f16", "subgroups"];
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxComputeWorkgroupStorageSize",
];

/** @returns {Promise<GPUAdapter>} */
export async function findAdapter() {
  const adapter = await navigator.gpu?.requestAdapter(ADAPTER_OPTIONS);
  if (!adapter) throw new Error(NO_ADAPTER);
  return adapter;
}

/**
 * @param {GPUAdapter} adapter
 * @returns {object}
 */
export function describeAdapter({ info, features, limits }) {
  return {
    name: info.description || `${info.vendor} ${info.architecture}`.trim() || "a GPU",
    software: info.isFallbackAdapter === true,
    // A browser does not say. A wrong guess only changes how work is divided.
    discrete: ["nvidia", "amd"].includes(info.vendor),
    f16: features.has("shader-f16"),
    subgroups: features.has("subgroups"),
    bindingBytes: Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize),
    storageBuffers: limits.maxStorageBuffersPerShaderStage,
    threads: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
    workgroupBytes: limits.maxComputeWorkgroupStorageSize,
  };
}

/**
 * @param {GPUAdapter} adapter
 * @returns {Promise<Gpu>}
 */
export async function openAdapter(adapter) {
  const requiredFeatures = FEATURES.filter((name) => adapter.features.has(name));
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  return new Gpu(await adapter.requestDevice({ requiredFeatures, requiredLimits }));
}

export class Gpu {
  /** @param {GPUDevice} device */
  constructor(device) {
    this.device = device;
    /** @type {Map<number, any>} */
    this.objects = new Map();
    this.lastHandle = 0;
    /** @type {GPUBuffer | null} */
    this.staging = null;
    /** Once set, it is thrown by every call that gives the GPU work. */
    this.failure = "";
    device.lost.then(({ message }) => {
      this.failure ||= `The GPU was lost: ${message} Load the model again.`;
    });
    // Always open, so that no result is given out before the errors that came before it are known.
    device.pushErrorScope("validation");
  }

  /**
   * @private
   * @param {object} object
   * @returns {number}
   */
  keep(object) {
    this.objects.set(++this.lastHandle, object);
    return this.lastHandle;
  }

  /** @param {number} handle */
  release(handle) {
    this.objects.get(handle).destroy?.();
    this.objects.delete(handle);
  }

  /**
   * @private
   * @param {Float64Array} list
   * @returns {{buffer: GPUBuffer, offset: number, size: number}[]}
   */
  ranges(list) {
    return Array.from({ length: list.length / 3 }, (_, i) => ({
      buffer: this.objects.get(list[3 * i]),
      offset: list[3 * i + 1],
      size: list[3 * i + 2],
    }));
  }

  /**
   * @private
   * @param {(encoder: GPUCommandEncoder) => void} encode
   */
  submit(encode) {
    if (this.failure) throw new Error(this.failure);
    const encoder = this.device.createCommandEncoder();
    encode(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  /**
   * Waits for some work, and throws if anything has gone wrong until now.
   * @private
   * @param {Promise<void>} work
   */
  async settle(work) {
    const scope = this.device.popErrorScope();
    this.device.pushErrorScope("validation");
    const [error, outcome] = await Promise.all([scope, work.catch((cause) => cause)]);
    if (error ?? outcome) this.failure ||= `The GPU failed: ${(error ?? outcome).message}`;
    if (this.failure) throw new Error(this.failure);
  }

  /**
   * @param {number} size
   * @returns {Promise<number>}
   */
  async allocate(size) {
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.device.pushErrorScope("out-of-memory");
    this.device.pushErrorScope("validation");
    const buffer = this.device.createBuffer({
      size,
      usage: STORAGE | UNIFORM | COPY_SRC | COPY_DST,
    });
    const errors = await Promise.all([this.device.popErrorScope(), this.device.popErrorScope()]);
    if (this.failure) throw new Error(this.failure);
    if (!errors.some(Boolean)) return this.keep(buffer);
    throw new Error(
      `The GPU has no room for ${size} more bytes. Quantise the model, or use a smaller one.`,
    );
  }

  /**
   * @param {string} label
   * @param {string} code
   * @param {Float64Array} accesses
   * @returns {Promise<number>}
   */
  async compile(label, code, accesses) {
    const { device } = this;
    const entries = [...accesses].map((access, binding) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type: BINDING_TYPES[access] },
    }));
    const bindGroupLayouts = [device.createBindGroupLayout({ entries })];
    const layout = device.createPipelineLayout({ bindGroupLayouts });
    const module = device.createShaderModule({ label, code });
    try {
      const compute = { module, entryPoint: "main" };
      return this.keep(await device.createComputePipelineAsync({ label, layout, compute }));
    } catch (error) {
      const { messages } = await module.getCompilationInfo();
      const lines = code.split("\n");
      const causes = messages.map(({ message, lineNum }) => `${message}: ${lines[lineNum - 1]}`);
      throw new Error(`The GPU cannot compile ${label}: ${causes.join("\n") || String(error)}`);
    }
  }

  /**
   * @param {number} pipeline
   * @param {Float64Array} ranges
   * @returns {number}
   */
  bind(pipeline, ranges) {
    const layout = this.objects.get(pipeline).getBindGroupLayout(0);
    const entries = this.ranges(ranges).map((resource, binding) => ({ binding, resource }));
    return this.keep(this.device.createBindGroup({ layout, entries }));
  }

  /**
   * @param {number} buffer
   * @param {number} offset
   * @param {Uint8Array} bytes
   */
  write(buffer, offset, bytes) {
    this.device.queue.writeBuffer(this.objects.get(buffer), offset, bytes);
  }

  /** @param {Float64Array} list Pairs of ranges. A source with no buffer stands for zeros. */
  copy(list) {
    const ranges = this.ranges(list);
    this.submit((encoder) => {
      for (let i = 0; i < ranges.length; i += 2) {
        const [from, to] = [ranges[i], ranges[i + 1]];
        if (!from.buffer) encoder.clearBuffer(to.buffer, to.offset, to.size);
        else encoder.copyBufferToBuffer(from.buffer, from.offset, to.buffer, to.offset, to.size);
      }
    });
  }

  /** @param {Float64Array} list */
  run(list) {
    this.submit((encoder) => {
      const pass = encoder.beginComputePass();
      for (let i = 0; i < list.length; i += 5) {
        pass.setPipeline(this.objects.get(list[i]));
        pass.setBindGroup(0, this.objects.get(list[i + 1]));
        pass.dispatchWorkgroups(list[i + 2], list[i + 3], list[i + 4]);
      }
      pass.end();
    });
  }

  /**
   * @param {Float64Array} list
   * @param {(bytes: Uint8Array) => void} receive Gets the ranges end to end, for the call only.
   */
  async read(list, receive) {
    const ranges = this.ranges(list);
    const total = ranges.reduce((sum, { size }) => sum + size, 0);
    if (!this.staging || this.staging.size < total) {
      this.staging?.destroy();
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      this.staging = this.device.createBuffer({ size: total, usage });
    }
    const { staging } = this;
    this.submit((encoder) => {
      let filled = 0;
      for (const { buffer, offset, size } of ranges) {
        encoder.copyBufferToBuffer(buffer, offset, staging, filled, size);
        filled += size;
      }
    });
    await this.settle(staging.mapAsync(GPUMapMode.READ, 0, total));
    receive(new Uint8Array(staging.getMappedRange(0, total)));
    staging.unmap();
  }

  async drain() {
    await this.settle(this.device.queue.onSubmittedWorkDone());
  }
}
