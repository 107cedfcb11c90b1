// The site as the screens may show it. What is no longer known is made unknown here, so that no screen can show it as live.
import {get} from "./api.js";
import {useEffect, useState} from "./lib.js";

const POLL_MS = 300, RETRY_MS = 2000, SILENCE_MS = 5000;
let asked = 0, answered = 0, publish;

/** Ask now. Once this ends, the screens show every edit that was made before it. */
export async function refresh() {
  const turn = ++asked, news = await get("site").then(site => ({site, at: Date.now(), error: null}), error => ({error: error.message}));
  if (turn < answered) return;
  answered = turn;
  publish(last => ({...last, ...news}));
  return news.error;
}

function shown(camera, at, lost) {
  const state = lost ? "lost" : camera.state, unknown = record => record && {...record, state: null, since: null, status: "no-picture", top_k: [], value: null};
  const timed = {...camera, state, seen: at - 1000 * camera.age};
  return state === "live" ? timed : {
    ...timed,
    regions: camera.regions.map(region => ({...region, prediction: unknown(region.prediction)})),
    values: camera.values.map(value => ({...value, record: unknown(value.record)})),
  };
}

/** `lost` says why the server is out of reach, if it is. A camera's `seen` is its last frame's time, on this browser's clock. */
export function useSite() {
  const [{site, at, error}, setState] = useState({});
  publish = setState;
  useEffect(() => {
    const poll = () => refresh().then(error => setTimeout(poll, error || document.hidden ? RETRY_MS : POLL_MS));
    poll();
    setInterval(() => setState(last => ({...last})), 1000); // things grow old while no answer comes
  }, []);
  const lost = error || (Date.now() - at > SILENCE_MS && "edgeunidg does not answer.");
  return {lost, at, site: site && {...site, lost: Boolean(lost), cameras: site.cameras.map(camera => shown(camera, at, lost))}};
}

export const modelOf = (site, region) => site.models.find(({id}) => id === region.model);
