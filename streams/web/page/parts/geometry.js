// Boxes, as left, top, width and height in shares of the picture.
export const SMALLEST = 0.01;

export const within = (value, low, high) => Math.min(Math.max(value, low), high);
export const resized = ([x, y, w, h], dx, dy) => [x, y, within(w + dx, SMALLEST, 1 - x), within(h + dy, SMALLEST, 1 - y)];
export const spanning = ([x, y], dx, dy) => [Math.min(x, x + dx), Math.min(y, y + dy), Math.abs(dx), Math.abs(dy)];
export const holdsCentre = ([left, top, width, height], [x, y, w, h]) =>
  Math.abs(x + w / 2 - left - width / 2) <= width / 2 && Math.abs(y + h / 2 - top - height / 2) <= height / 2;

function around(boxes) {
  const [left, top] = [0, 1].map(axis => Math.min(...boxes.map(box => box[axis])));
  const [right, bottom] = [0, 1].map(axis => Math.max(...boxes.map(box => box[axis] + box[axis + 2])));
  return [left, top, right - left, bottom - top];
}

/** All by the same amount, so they stop together at the picture's edge. */
export function moved(boxes, dx, dy) {
  const [left, top, width, height] = around(boxes);
  return boxes.map(([x, y, w, h]) => [x + within(dx, -left, 1 - left - width), y + within(dy, -top, 1 - top - height), w, h]);
}

/** Copies that lie so many of their own sizes away: to the side that has more room, or up or down if neither has any. */
export function beside(boxes, sizes = 1) {
  const [left, top, width, height] = around(boxes), away = (start, size) => sizes * (start + size / 2 <= 0.5 ? size : -size);
  return Math.max(left, 1 - left - width) >= width ? moved(boxes, away(left, width), 0) : moved(boxes, 0, away(top, height));
}

/**
 * The boxes from `first` to `last`, for things that stand evenly on the ground: the smaller they look, the closer together.
 * A `lean` above 0 draws them further towards the last.
 */
export function row(first, last, length, lean) {
  const sizeOf = ([, , w, h]) => Math.sqrt(w * h), near = sizeOf(first) * 2 ** lean, far = sizeOf(last);
  return Array.from({length}, (_, index) => {
    const share = index * near / (index * near + (length - 1 - index) * far);
    return first.map((side, axis) => side + share * (last[axis] - side));
  });
}

/** Rounded down, so that no box comes to reach outside the frame. */
export const cropOf = box => box.map(share => Math.max(0, Math.floor(1e4 * share) / 1e4));
