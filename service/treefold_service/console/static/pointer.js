// What a mouse or a finger does on a plot: it points, a click pins the cell, and a drag pans.

const STILL_PIXELS = 4;

/** Gives the plot's listeners. */
export function pointerOn({ image, cursor, viewport, draw, zoom }) {
  let press = null;

  function drag(event) {
    const { width, height } = image.getBoundingClientRect();
    const moved = { x: (event.clientX - press.x) / width, y: (event.clientY - press.y) / height };
    const shift = (side) => {
      const { axis, centres, positions } = cursor.picture[side];
      const cellsPerShare = (positions.at(-1) - positions[0]) / (centres.at(-1) - centres[0]) || 0;
      return viewport.centre(axis, press.middles[axis] - moved[side] * cellsPerShare);
    };
    if (cursor.sides.map(shift).includes(true)) draw();
  }

  return {
    onpointerdown(event) {
      if (event.button !== 0) return;
      press = { x: event.clientX, y: event.clientY, middles: viewport.shape.map((_, axis) => viewport.middle(axis)) };
      event.currentTarget.setPointerCapture(event.pointerId);
      cursor.point(event, image);
    },
    onpointermove(event) {
      const canPan = cursor.sides.some((side) => viewport.isZoomed(cursor.picture[side].axis));
      if (press && canPan && !press.drags && Math.hypot(event.clientX - press.x, event.clientY - press.y) > STILL_PIXELS) {
        press.drags = true;
        cursor.pin(null);
        cursor.rest();
      }
      if (press?.drags) drag(event);
      else cursor.point(event, image);
    },
    onpointerup() {
      if (press && !press.drags) cursor.pin(cursor.at);
      press = null;
    },
    onpointercancel() { press = null; },
    onpointerleave: () => cursor.rest(),
    ondblclick: () => zoom(0.5),
  };
}
