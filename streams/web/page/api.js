// Talking to the server. /openapi.json has the routes.
import {useEffect, useState} from "./lib.js";

// Not URLSearchParams, which would take a token's + for a space.
const TOKEN = location.search.match(/[?&](token=[^&]*)/)?.[1];
const PATIENCE_MS = 20000;
const PART_BYTES = 1e6; // nginx takes no larger request, unless it is told to
const NO_ANSWER = "edgeunidg does not answer. Check that it is still running.";
const PROXY_TROUBLE = {
  413: "The proxy refuses a request of this size. Raise its limit to 1 MB.",
  504: "The proxy has stopped waiting for edgeunidg, which may still be at work. Give the proxy a longer timeout.",
};

export const query = fields => new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null));
export const address = (path, fields = {}) => `${path}?${[query(fields), TOKEN].filter(Boolean).join("&")}`;
export const pictureOf = (model, id, size) => address("api/picture", {model: model.id, id, size});

async function refusalOf(response) {
  const {status} = response, type = response.headers.get("Content-Type") ?? "";
  if (type.startsWith("application/json")) return response.json();
  if (type.startsWith("text/plain") && status < 502) return {error: await response.text()};
  return {error: PROXY_TROUBLE[status] ?? (status >= 502 ? NO_ANSWER : `A proxy answers with the status ${status}. Load the page again.`)};
}

async function send(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  const {error, ...details} = await refusalOf(response);
  throw Object.assign(new Error(error), details, {status: response.status});
}

const ask = (url, options) => send(url, {...options, signal: AbortSignal.timeout(PATIENCE_MS)}).then(response => response.json());
const sending = (type, body, headers) => ({method: "POST", headers: {"Content-Type": type, "Page-Origin": location.origin, ...headers}, body});
const sendingJson = fields => sending("application/json", JSON.stringify(fields));
export const get = (name, fields) => ask(address(`api/${name}`, fields));
export const post = (name, fields) => ask(address(`api/${name}`), sendingJson(fields));

/** It sends the file in parts. `goOn(sent, isLast)` is asked before each, and if it says no, there is no answer. */
export async function upload(name, fields, file, goOn = () => true) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  for (let sent = 0; ; sent += PART_BYTES) {
    const isLast = sent + PART_BYTES >= file.size, headers = {"Upload-Id": id, "Upload-Offset": sent, "Upload-Length": file.size};
    if (!goOn(sent, isLast)) return;
    const part = sending("application/octet-stream", file.slice(sent, sent + PART_BYTES), headers);
    const answer = await (await send(address(`api/${name}`, fields), part)).json();
    if (isLast) return answer;
  }
}

/** The file that a POST answers with, which may take minutes. There is none if the `job` is cancelled. */
export async function download(name, fields, job) {
  const stop = new AbortController(), watch = setInterval(() => job.cancelled && stop.abort(), 100);
  try {
    const {body, headers} = await send(address(`api/${name}`), {...sendingJson(fields), signal: stop.signal});
    let received = 0;
    const counted = body.pipeThrough(new TransformStream({transform(chunk, next) {
      job.report("Downloading", received += chunk.length, Number(headers.get("Content-Length")));
      next.enqueue(chunk);
    }}));
    const content = await new Response(counted).blob().catch(() => {
      throw new Error(NO_ANSWER);
    });
    return new File([content], headers.get("Content-Disposition").split('"')[1], {type: headers.get("Content-Type")});
  } catch (error) {
    if (!job.cancelled) throw error;
  } finally {
    clearInterval(watch);
  }
}

/** The latest answer, and the latest error. It asks again every `ms`, if that is given, or when `changes` do. */
export function useAnswer(name, fields, ms, changes = []) {
  const [state, setState] = useState({});
  useEffect(() => {
    let timer, wanted = true;
    async function refresh() {
      const next = await get(name, fields).then(data => ({data, error: null}), error => ({error: error.message}));
      if (!wanted) return;
      setState(last => ({...last, ...next}));
      if (ms || next.error) timer = setTimeout(refresh, document.hidden || next.error ? 2000 : ms);
    }
    refresh();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [name, JSON.stringify(fields), ...changes]);
  return state;
}
