// Usage: node adapt.mjs EXPORT FRAMES HEIGHT WIDTH. FRAMES is raw uint8 RGB. Prints each frame's logits as JSON.
import {readFileSync} from "node:fs";
import {createRequire} from "node:module";

const ort = createRequire(new URL("../../.ci/", import.meta.url))("onnxruntime-web");
const [folder, file, ...size] = process.argv.slice(2);
const [height, width] = size.map(Number);
const graphs = {}, state = {}, queue = [];
ort.env.wasm.numThreads = 1;
for (const name of ["start", "reference", "encoder", "predict", "learn"]) {
  graphs[name] = await ort.InferenceSession.create(readFileSync(`${folder}/live/${name}.onnx`));
}
const learnBatch = graphs.learn.inputMetadata.find(({name}) => name === "images").shape[0];

async function run(name, given) {
  const known = {...state, ...given}, results = {};
  const found = await graphs[name].run(Object.fromEntries(graphs[name].inputNames.map((key) => [key, known[key]])));
  for (const [key, value] of Object.entries(found)) {
    if (key.startsWith("next.")) state[key.slice(5)] = value;
    else results[key] = value;
  }
  return results;
}

function concatenate(tensors) {
  const [{type, data, dims}] = tensors, all = new data.constructor(data.length * tensors.length);
  tensors.forEach((tensor, row) => all.set(tensor.data, row * data.length));
  return new ort.Tensor(type, all, [tensors.length, ...dims.slice(1)]);
}

await run("start", {});
const pixels = readFileSync(file), length = height * width * 3;
for (let start = 0; start < pixels.length; start += length) {
  const frame = {
    images: new ort.Tensor("uint8", pixels.subarray(start, start + length), [1, height, width, 3]),
    offered: new ort.Tensor("bool", [true], [1]),
  };
  for (const name of ["reference", "encoder", "predict"]) Object.assign(frame, await run(name, frame));
  console.log(JSON.stringify([...frame.logits.data]));
  if (frame.admitted.data[0]) queue.push(frame);
  if (queue.length === learnBatch) {
    const rows = queue.splice(0);
    await run("learn", Object.fromEntries(Object.keys(frame).map((key) => [key, concatenate(rows.map((row) => row[key]))])));
  }
}
