// Talking to the server. /openapi.json has the routes.
import {useEffect, useState} from "./lib.js";

// Not URLSearchParams, which would take a token's + for a space.
const TOKEN = location.search.match(/[?&](token=[^&]*)/)?.[1];
const PATIENCE_MS = 20000;

export const query = fields => new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null));
export const address = (path, fields = {}) => `${path}?${[query(fields), TOKEN].filter(Boolean).join("&")}`;
export const pictureOf = (model, id, size) => address("api/picture", {model: model.id, id, size});

async function ask(url, options) {
  const response = await fetch(url, {...options, signal: AbortSignal.timeout(PATIENCE_MS)}).catch(() => {
    throw new Error("edgeunidg does not answer. Check that it is still running.");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const {error, ...details} = isJson ? await response.json() : {error: await response.text()};
  throw Object.assign(new Error(error), details, {status: response.status});
}

const sending = (type, body) => ({method: "POST", headers: {"Content-Type": type}, body});
export const get = (name, fields) => ask(address(`api/${name}`, fields));
export const post = (name, fields) => ask(address(`api/${name}`), sending("application/json", JSON.stringify(fields)));
export const upload = (fields, file) => ask(address("api/upload", fields), sending("application/octet-stream", file));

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
