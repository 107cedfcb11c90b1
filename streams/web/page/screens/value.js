// One value: what it is now, and what it was.
import {post} from "../api.js";
import {html} from "../lib.js";
import {Chart} from "../parts/chart.js";
import {Status} from "../parts/classes.js";
import {boxStyle, Live, State} from "../parts/live.js";
import {Empty, Field, Loading, Notice, useAction} from "../parts/states.js";
import {tell} from "../parts/toast.js";
import {link} from "../route.js";
import {modelOf} from "../site.js";
import {amount, count, guessesIn, recipeOf, STATUSES, titleOf, when} from "../words.js";

function advice({digits}, status) {
  if (status === "untaught" && digits.length) return "It knows no digits yet. Type what the meter shows.";
  if (status === "unsure") return digits.length ? "No reading is clear yet." : "Too many of its regions are in doubt.";
  return STATUSES[status]?.[1];
}

function Now({camera, value}) {
  if (!value.record) return html`<${Loading}>Waiting for the first picture<//>`;
  const {state, since, status, unknown, value: guess} = value.record;
  return html`
    <p class="verdict"><b class="label figures">${amount(value, state)}</b><${Status} status=${status}/><span class="muted">${guessesIn(value, camera)}</span></p>
    <p class="muted">${recipeOf(value)}.${since !== null && ` Since ${when(since)}.`}${unknown > 0 && since !== null && ` ${count(unknown, "region is", "regions are")} unknown.`}</p>
    ${status !== "ok" && html`<${Notice} kind="warning">${advice(value, status)}${guess !== null && ` Its best guess is ${amount(value, guess)}.`}<//>`}`;
}

function SetReading({camera, value}) {
  const action = useAction(), {run, busy, trouble} = action;
  const submit = event => run(async () => {
    const form = event.target;
    const {reading} = await post("set-reading", {camera: camera.name, name: value.name, reading: form.elements.reading.value});
    tell(`It goes on from ${amount(value, reading)}.`);
    form.reset();
  }, event);
  const example = (0).toFixed(value.decimals).padStart(value.digits.length + (value.decimals > 0), "0");
  return html`
    <form class="fields" onSubmit=${submit}>
      <${Field} action=${action} name="reading" label="What the meter shows now" required inputmode="decimal" autocomplete="off"
        placeholder=${example} hint="This teaches every wheel its digit, and mends a wrong reading."/>
      ${trouble}
      <button class="primary" disabled=${busy}>Set reading</button>
    </form>`;
}

function Found({site, camera, value}) {
  const named = [...value.digits, ...value.regions], own = camera.regions.filter(({name}) => named.includes(name));
  const teachable = value.digits.length > 0 && own.every(region => modelOf(site, region).teachable);
  return html`
    <div class="heading"><h1><a href=${link("watch")}>${titleOf(camera)}</a> / ${value.title}</h1><${State} camera=${camera}/></div>
    <section class="card split">
      <${Live} camera=${camera}>${own.map(({name, box}) => box && html`<div key=${name} class="box picked" style=${boxStyle(box)}></div>`)}<//>
      <div class="side"><${Now} camera=${camera} value=${value}/>${teachable && html`<${SetReading} camera=${camera} value=${value}/>`}</div>
    </section>
    ${site.keeps_history && html`<${Chart} camera=${camera} value=${value}/>`}`;
}

export function Value({site, fields}) {
  const camera = site.cameras.find(({name}) => name === (fields.camera ?? null));
  const value = camera?.values.find(({name}) => name === fields.name);
  return value ? html`<${Found} key=${JSON.stringify(fields)} site=${site} camera=${camera} value=${value}/>` : html`
    <${Empty} title="There is no such value" to=${link("watch")} action="See the cameras">It may have been deleted.<//>`;
}
