// The name, the model, the classes and their descriptions of the selected regions.
import {html, useEffect, useRef} from "../lib.js";
import {link} from "../route.js";
import {count} from "../words.js";
import {namesIn, NEW_MODEL} from "./draft.js";
import {Field} from "./states.js";

function Descriptions({names, texts, action, name, describe}) {
  const textOf = label => Object.hasOwn(texts, label) ? texts[label] : "";
  return names.length > 1 && html`
    <details open=${names.some(textOf) || undefined}>
      <summary>Describe the classes, and let it label for you</summary>
      ${names.map((label, index) => html`
        <${Field} key=${label} action=${action} name=${index ? `${name} ${index}` : name} label="What ${label} looks like" value=${textOf(label)}
          autocapitalize="off" placeholder=${["an empty parking space", "a parked car"][index]}
          onInput=${event => describe({...texts, [label]: event.target.value}, label)}/>`)}
    </details>`;
}

/** A field's name begins with its region's key, so that an error never shows beside another region's. */
export function RegionFields({chosen, regions, models, files, action, change, justDrawn}) {
  const [first] = chosen, fields = useRef(), model = chosen.every(other => other.model === first.model) ? first.model : "";
  useEffect(() => {
    if (justDrawn && matchMedia("(hover)").matches) fields.current.querySelector("input").select();
  }, []);
  const sharing = model => regions.filter(other => other.model === model && !chosen.includes(other));
  const running = model => models.find(({id}) => id === model);
  const own = model.startsWith(NEW_MODEL) && !sharing(model).length ? model : NEW_MODEL + first.key;
  function titleOf(choice) {
    const [other, ...more] = sharing(choice);
    if (other) return `The same as ${other.title}${more.length ? ` and ${count(more.length, "other")}` : ""}`;
    return choice === own ? "A new model" : running(choice)?.path || (running(choice) ? "Its own" : choice);
  }
  const choices = [...new Set([...regions.map(other => other.model), ...models.map(({id}) => id), own, ...files])];
  const declared = running(model) ? regions.find(other => other.model === model && other.declared)?.declared ?? [] : namesIn(first.classes ?? "");
  const shared = name => ({action, name: `${first.key} ${name}`});
  return html`
    <div class="fields" ref=${fields}>
      ${chosen.length === 1 && html`<${Field} ...${shared("name")} label="Region's name" value=${first.title} autocapitalize="off"
        onInput=${event => change(chosen, {title: event.target.value}, `${first.key} name`)}/>`}
      <${Field} ...${shared("model")} label="Model" value=${model} hint="Regions that show the same kind of thing should share one."
        onChange=${({target: {value}}) => change(chosen, {model: value, classes: sharing(value)[0]?.classes, descriptions: sharing(value)[0]?.descriptions})}>
        ${!model && html`<option value="" disabled>Several</option>`}
        ${choices.map(choice => html`<option key=${choice} value=${choice}>${titleOf(choice)}</option>`)}
      <//>
      ${running(model) ? html`
        <p class="muted">Classes: ${running(model).classes.slice(0, 12).map(({name}) => name).join(", ") || "none yet"}${running(model).classes.length > 12 && " and more"}.${" "}
          <a href=${link("label", {model, tab: "examples"})}>Change them</a></p>` : model && html`
        <${Field} ...${shared("classes")} label="Classes" value=${first.classes ?? ""} placeholder="open, closed" autocapitalize="off"
          hint="What it can show, with commas between."
          onInput=${event => change([...chosen, ...sharing(model)], {classes: event.target.value}, `${model} classes`)}/>`}
      <${Descriptions} ...${shared("descriptions")} names=${model ? declared : []} texts=${first.descriptions ?? {}}
        describe=${(descriptions, label) => change([...chosen, ...sharing(model)], {descriptions}, `${model} describe ${label}`)}/>
    </div>`;
}
