// Renaming, merging or deleting a class. Each says beforehand what it will do, and can be undone.
import {post} from "../api.js";
import {html, useState} from "../lib.js";
import {count} from "../words.js";
import {Dialog, Field, useAction} from "./states.js";
import {tell} from "./toast.js";

export function ClassChange({site, model, own: {name, examples, values}, refresh, close}) {
  const others = model.classes.map(({name}) => name).filter(other => other !== name);
  const [to, setTo] = useState(name), [into, setInto] = useState(""), [renaming, merging, deleting] = [useAction(), useAction(), useAction()];
  const busy = renaming.busy || merging.busy || deleting.busy, its = `Its ${count(examples.length, "example")}`;
  const titles = site.cameras.find(camera => camera.name === model.camera).values.filter(x => x.count && values.includes(x.name)).map(x => x.title);
  const send = (command, fields) => post(command, {model: model.id, ...fields}).then(refresh);
  const change = (action, command, fields, done, undo) => event => action.run(async () => {
    await send(command, {label: name, ...fields});
    close();
    tell(done, undo);
  }, event);
  const restore = () => send("restore-class", {label: name});
  const rename = change(renaming, "rename-class", {to, merge: false}, `${name} is now called ${to.trim()}.`, () => send("rename-class", {label: to, to: name, merge: false}));
  const merge = change(merging, "rename-class", {to: into}, `Merged ${name} into ${into}.`, restore);
  const remove = change(deleting, "delete-class", {}, `Deleted ${name}, with ${count(examples.length, "example")}.`, restore);
  const counting = titles.length ? ` From then on, ${titles.join(" and ")} will count ${into}.` : "";
  const lonely = model.trained && others.length < 2 ? " With one class left, there is nothing to tell apart." : "";
  return html`
    <${Dialog} title="The class ${name}" close=${close}>
      <form class="change" onSubmit=${rename}>
        <${Field} action=${renaming} name="to" label="New name" value=${to} autofocus autocapitalize="off" onInput=${event => setTo(event.target.value)}
          hint="Its examples, history and counts follow. An automation that waits for the old name must be changed."/>
        <button class="primary" disabled=${busy || [name, ""].includes(to.trim())}>Rename</button>
        ${renaming.trouble}
      </form>
      ${others.length > 0 && html`
        <form class="change" onSubmit=${merge}>
          <${Field} action=${merging} name="to" label="Merge into" value=${into} onChange=${event => setInto(event.target.value)}
            hint=${into ? `${name} will go. ${its} will join ${into}.${counting}${lonely} You can undo this.` : "For two classes that mean the same."}>
            <option value="">Choose a class…</option>${others.map(other => html`<option value=${other}>${other}</option>`)}
          <//>
          <button disabled=${busy || !into}>Merge</button>
          ${merging.trouble}
        </form>`}
      <form class="change" onSubmit=${remove}>
        <div class="field">
          <b>Delete</b>
          <small>${values.length ? "A count or a meter needs this class. Change that under Set up first."
            : `${name} will no longer be given as a label. ${its} will go too.${lonely} You can undo this for a week.`}</small>
        </div>
        <button class="danger" disabled=${busy || values.length > 0}>Delete class</button>
        ${deleting.trouble}
      </form>
    <//>`;
}
