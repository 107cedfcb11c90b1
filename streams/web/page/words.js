// How figures and statuses read.
export const percent = share => `${Math.round(100 * share)}%`;
export const count = (number, noun, plural = `${noun}s`) => `${number} ${number === 1 ? noun : plural}`;
export const total = numbers => numbers.reduce((sum, number) => sum + number, 0);
export const titleOf = camera => camera.title ?? "Camera";
export const modelTitle = model => model.title;
export const sentence = text => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function when(seconds) {
  if (seconds < 1e8) return `${Math.round(seconds)} s`; // into a file
  const date = new Date(1000 * seconds), today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString([], {dateStyle: "short", timeStyle: "short"});
}

export const STATUSES = {
  "unsure": ["Unsure", "It is not sure enough of this picture. Tell it what this is."],
  "unfamiliar": ["Unfamiliar", "It has seen nothing like this. Check that the camera has not moved, or tell it what this is."],
  "blank": ["Blank", "The picture is one flat colour. The lens may be covered."],
  "stuck": ["Stuck", "The camera gives the very same frame again and again."],
  "damaged": ["Damaged", "A part of the picture was lost on its way. Check the camera's connection."],
  "view-lost": ["View lost", "The camera no longer shows the view that was set up. Turn it back, or accept the new view."],
  "no-picture": ["No picture", "No picture arrives, so nothing is known."],
  "untaught": ["Untaught", "Label a picture of at least two classes."],
  "not-finite": ["Fault", "The model's output has overflowed."],
};

export const stateIn = ({state}) => state ?? "Unknown";

/** A model that only descriptions have taught has no state, so its guess is shown. */
export const readingIn = (prediction, model) => model.unchecked && prediction.status === "unsure" ? `${prediction.label}?` : stateIn(prediction);

export function accuracyIn({accuracy}) {
  if (!accuracy) return "Not measured yet. Answer the spot checks under Teach to find out.";
  const {value, low, high, audits} = accuracy;
  return `${percent(value)} right on ${count(audits, "spot check")}. The true figure is likely between ${percent(low)} and ${percent(high)}.`;
}

export const amount = ({decimals, unit}, number) => number === null ? "Unknown" : [number.toFixed(decimals), unit].filter(Boolean).join(" ");
export const recipeOf = value => value.count ? `A count of ${value.count}` : `A meter of ${count(value.digits.length, "digit")}`;

/** A count takes a doubtful region as its best guess, and so may differ from the regions that are shown in its class. */
export function guessesIn({count: label, regions: listed, record}, {regions}) {
  if (!label || record?.status !== "ok") return "";
  const known = regions.filter(({name, prediction}) => prediction?.state === label && (!listed.length || listed.includes(name))).length;
  if (record.state < known) return `(${known} known, ${known - record.state} of them probably changed)`;
  return record.state > known ? `(${known} known, ${record.state - known} guessed)` : "";
}
