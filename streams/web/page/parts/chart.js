// The history of a value, as steps, or of a region, as a band of colours. Both have gaps where it was unknown.
import {address, useAnswer} from "../api.js";
import {html, useEffect, useState} from "../lib.js";
import {amount, when} from "../words.js";
import {Chip, colourOf} from "./classes.js";
import {Loading, Notice} from "./states.js";

const SPANS = {Hour: 1, Day: 24, Week: 7 * 24, Month: 30 * 24, Year: 365 * 24};
const REFRESH_MS = 5000;

/** Each state lasts until the next change. The drawing is 100 by 100, and is stretched to fit. */
function spansOf({start, end, changes}) {
  const x = time => 100 * (time - start) / (end - start);
  return changes.map(([time, state], index) => (
    {state, left: x(time), right: x(changes[index + 1]?.[0] ?? end), joined: index > 0 && changes[index - 1][1] !== null}
  )).filter(({state}) => state !== null);
}

function Plot({history: {start, end, changes}, levels = [], summary, describe, children}) {
  const [pointed, point] = useState();
  function move(event) {
    const {left, width} = event.currentTarget.getBoundingClientRect();
    point((event.clientX - left) / width);
  }
  const time = start + pointed * (end - start), state = changes.findLast(([since]) => since <= time)?.[1] ?? null;
  return html`
    <div class="chart figures ${levels.length ? "" : "band"}">
      <div class="levels muted">${levels.map(level => html`<span>${level}</span>`)}</div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=${summary}
        onPointerMove=${move} onPointerDown=${move} onPointerLeave=${event => event.pointerType === "mouse" && point()}>
        ${children}${pointed !== undefined && html`<line x1=${100 * pointed} x2=${100 * pointed} y2="100"/>`}
      </svg>
      <div class="times muted"><time>${when(start)}</time><time>${when(end)}</time></div>
    </div>
    <p class="muted figures">${pointed === undefined ? "A gap is a time when it was unknown." : `${when(time)}: ${describe(state)}`}</p>`;
}

function Steps({value, history, spans}) {
  const states = spans.map(({state}) => state), low = value.count ? 0 : Math.min(...states), high = Math.max(...states);
  const y = state => high > low ? 100 * (high - state) / (high - low) : 50;
  return html`
    <${Plot} history=${history} levels=${[...new Set([high, low])].map(level => level.toFixed(value.decimals))}
      summary="Between ${amount(value, Math.min(...states))} and ${amount(value, high)}" describe=${state => amount(value, state)}>
      <path d=${spans.map(({state, left, right, joined}) => `${joined ? "V" : `M${left} `}${y(state)}H${right}`).join("")}/>
    <//>`;
}

function Band({model, history, spans}) {
  const states = [...new Set(spans.map(({state}) => state))].sort();
  return html`
    <p class="legend">${states.map(state => html`<${Chip} model=${model} label=${state}/>`)}</p>
    <${Plot} history=${history} summary="It has been ${states.join(" and ")}" describe=${state => state ?? "Unknown"}>
      ${spans.map(({state, left, right}) => html`<rect x=${left} width=${right - left} height="100" style=${colourOf(model, state)}/>`)}
    <//>`;
}

/** Of a `value`, or of a `region` with its `model`. */
export function Chart({camera, value, region, model}) {
  const [chosen, setHours] = useState(), hours = chosen ?? SPANS.Day, asked = {camera: camera.name, name: value?.name, region: region?.name, hours};
  const {data: history, error} = useAnswer("history", asked, REFRESH_MS, [(value?.record ?? region?.prediction)?.state]);
  const spans = history && spansOf(history), isYoung = spans?.[0]?.left > 100 - 100 / SPANS.Day;
  useEffect(() => {
    if (!chosen && isYoung) setHours(SPANS.Hour);
  }, [isYoung]);
  return html`
    <section class="card" aria-label="History">
      <div class="heading">
        <h2>History</h2>
        <div class="pills compact">${Object.entries(SPANS).map(([title, span]) => html`
          <button aria-pressed=${span === hours} onClick=${() => setHours(span)}>${title}</button>`)}
        </div>
        <div class="row"><a class="button quiet" href=${address("api/history.csv", asked)} download="${(value ?? region).title ?? "history"}.csv">Download CSV</a></div>
      </div>
      ${error ? html`<${Notice} kind="warning">${error}<//>` : !history ? html`<${Loading}/>` : !spans.length ? html`<p class="muted">Nothing was known in this time.</p>`
        : html`<${value ? Steps : Band} ...${{value, model, history, spans}}/>`}
    </section>`;
}
