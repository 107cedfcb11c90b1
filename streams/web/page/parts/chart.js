// A value's history, as steps, with gaps where it was unknown.
import {address, useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {amount, when} from "../words.js";
import {Loading, Notice} from "./states.js";

const SPANS = {Hour: 1, Day: 24, Week: 7 * 24, Month: 30 * 24, Year: 365 * 24};
const REFRESH_MS = 5000;

/** Each state lasts until the next change. The drawing is 100 by 100, and is stretched to fit. */
function steps({start, end, changes}, low, high) {
  const x = time => 100 * (time - start) / (end - start), y = state => high > low ? 100 * (high - state) / (high - low) : 50;
  return changes.map(([time, state], index) => {
    if (state === null) return "";
    const joined = index > 0 && changes[index - 1][1] !== null;
    return `${joined ? "V" : `M${x(time)} `}${y(state)}H${x(changes[index + 1]?.[0] ?? end)}`;
  }).join("");
}

function Plot({value, history}) {
  const {start, end, changes} = history, [pointed, point] = useState();
  const known = changes.map(([, state]) => state).filter(state => state !== null);
  if (!known.length) return html`<p class="muted">Nothing was known in this time.</p>`;
  const low = value.count ? 0 : Math.min(...known), high = Math.max(...known);
  function move(event) {
    const {left, width} = event.currentTarget.getBoundingClientRect();
    point((event.clientX - left) / width);
  }
  const time = start + pointed * (end - start), state = changes.findLast(([since]) => since <= time)?.[1] ?? null;
  return html`
    <div class="chart figures">
      <div class="levels muted">${[...new Set([high, low])].map(level => html`<span>${level.toFixed(value.decimals)}</span>`)}</div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Between ${amount(value, Math.min(...known))} and ${amount(value, high)}"
        onPointerMove=${move} onPointerDown=${move} onPointerLeave=${event => event.pointerType === "mouse" && point()}>
        ${pointed !== undefined && html`<line x1=${100 * pointed} x2=${100 * pointed} y2="100"/>`}
        <path d=${steps(history, low, high)}/>
      </svg>
      <div class="times muted"><time>${when(start)}</time><time>${when(end)}</time></div>
    </div>
    <p class="muted figures">${pointed === undefined ? "A gap is a time when it was unknown." : `${when(time)}: ${amount(value, state)}`}</p>`;
}

export function Chart({camera, value}) {
  const [hours, setHours] = useState(SPANS.Day), asked = {camera: camera.name, name: value.name, hours};
  const {data: history, error} = useAnswer("history", asked, REFRESH_MS);
  return html`
    <section class="card" aria-label="History">
      <div class="heading">
        <h2>History</h2>
        <div class="pills">${Object.entries(SPANS).map(([title, span]) => html`
          <button aria-pressed=${span === hours} onClick=${() => setHours(span)}>${title}</button>`)}
        </div>
        ${history && html`<div class="row"><a class="button" href=${address("api/history.csv", asked)} download="${value.name}.csv">Download CSV</a></div>`}
      </div>
      ${error ? html`<${Notice}>${error}<//>` : history ? html`<${Plot} value=${value} history=${history}/>` : html`<${Loading}/>`}
    </section>`;
}
