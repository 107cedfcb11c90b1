// One value: what it is now, and what it was.
import {post} from "../api.js";
import {html} from "../lib.js";
import {Chart} from "../parts/chart.js";
import {Status} from "../parts/classes.js";
import {boxStyle, Live, State} from "../parts/live.js";
import {Empty, Loading, Notice, useAction} from "../parts/states.js";
import {tell} from "../parts/toast.js";
import {link} from "../route.js";
import {amount, count, recipeOf, STATUSES, titleOf, when} from "../words.js";

function advice({digits}, status) {
  if (status === "untaught" && digits.length) return "It knows no digits yet. Type what the meter shows.";
  if (status === "unsure") return digits.length ? "No reading is clear yet." : "Too many of its regions are in doubt.";
  return STATUSES[status]?.[1];
}

function Now({value}) {
  if (!value.record) return html`<${Loading}>Waiting for the first picture<//>`;
  const {state, since, status, unknown, value: guess} = value.record;
  return html`
    <p class="verdict"><b class="label figures">${amount(value, state)}</b><${Status} status=${status}/></p>
    <p class="muted">${recipeOf(value)}. Since ${when(since)}.${unknown > 0 && ` ${count(unknown, "region is", "regions are")} unknown.`}</p>
    ${status !== "ok" && html`<${Notice} kind="warning">${advice(value, status)}${guess !== null && ` Its best guess is ${amount(value, guess)}.`}<//>`}`;
}

function SetReading({camera, value}) {
  const {run, busy, trouble} = useAction();
  const submit = event => run(async () => {
    const form = event.target;
    const {reading} = await post("set-reading", {camera: camera.name, name: value.name, reading: form.elements.reading.value});
    tell(`It goes on from ${amount(value, reading)}.`);
    form.reset();
  }, event);
  const example = (0).toFixed(value.decimals).padStart(value.digits.length + (value.decimals > 0), "0");
  return html`
    <form class="fields" onSubmit=${submit}>
      <label>What the meter shows now
        <input name="reading" required inputmode="decimal" autocomplete="off" placeholder=${example}/>
        <small>This teaches every wheel its digit, and mends a wrong reading.</small>
      </label>
      ${trouble}
      <button class="primary" disabled=${busy}>Set reading</button>
    </form>`;
}

function Found({site, camera, value}) {
  const named = [...value.digits, ...value.regions], own = camera.regions.filter(({name}) => named.includes(name));
  const teachable = value.digits.length > 0 && own.every(({model}) => site.models.find(({id}) => id === model).teachable);
  return html`
    <div class="heading"><h1><a href=${link("watch")}>${titleOf(camera)}</a> / ${value.name}</h1><${State} camera=${camera}/></div>
    <section class="card split">
      <${Live} camera=${camera}>${own.map(({name, box}) => box && html`<div key=${name} class="box picked" style=${boxStyle(box)}></div>`)}<//>
      <div class="side"><${Now} value=${value}/>${teachable && html`<${SetReading} camera=${camera} value=${value}/>`}</div>
    </section>
    <${Chart} camera=${camera} value=${value}/>`;
}

export function Value({site, fields}) {
  const camera = site.cameras.find(({name}) => name === (fields.camera ?? null));
  const value = camera?.values.find(({name}) => name === fields.name);
  return value ? html`<${Found} key=${JSON.stringify(fields)} site=${site} camera=${camera} value=${value}/>` : html`
    <${Empty} title="There is no such value" to=${link("watch")} action="See the cameras">It may have been deleted.<//>`;
}
