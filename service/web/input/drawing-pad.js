// The drawing pad: dark strokes on a white canvas, from a mouse, a pen or a finger.

// Encodes synchronously. `toBlob` could finish after the user has cleared or saved the drawing.
export function encodeCanvas(canvas, name, type) {
  const bytes = atob(canvas.toDataURL(type).split(",")[1]);
  const blob = new Blob([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], { type });
  return { name, blob };
}

// Calls `onStrokeEnd(image)` with the entire drawing after each stroke. Returns {clear}.
export function createDrawingPad(canvas, { onStrokeStart, onStrokeEnd }) {
  const context = Object.assign(canvas.getContext("2d"), {
    lineWidth: canvas.height / 18,
    lineCap: "round",
    lineJoin: "round",
    strokeStyle: "#111",
    fillStyle: "#fff",
  });
  let activePointerId = null;
  let lastPoint = null;

  function drawSegment({ clientX, clientY }) {
    const bounds = canvas.getBoundingClientRect();
    const scale = canvas.width / bounds.width;
    const [x, y] = [(clientX - bounds.left) * scale, (clientY - bounds.top) * scale];
    context.beginPath();
    context.moveTo(...(lastPoint ?? [x - 0.1, y])); // a zero-length line would draw no dot
    context.lineTo(x, y);
    context.stroke();
    lastPoint = [x, y];
  }

  function clear() {
    activePointerId = null;
    context.fillRect(0, 0, canvas.width, canvas.height);
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (activePointerId !== null || event.button !== 0) return;
    [activePointerId, lastPoint] = [event.pointerId, null];
    canvas.setPointerCapture(activePointerId);
    onStrokeStart();
    drawSegment(event);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerId !== activePointerId) return;
    (event.getCoalescedEvents?.() ?? [event]).forEach(drawSegment);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => {
      if (event.pointerId !== activePointerId) return;
      activePointerId = null;
      onStrokeEnd({ ...encodeCanvas(canvas, "drawing.png", "image/png"), isDrawing: true });
    });
  }

  clear();
  return { clear };
}
