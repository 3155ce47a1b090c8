// A picture zooms by changing its width, and pans by scrolling, so touch and scroll bars work too.

const ZOOM_STEP = 1.4, MOST_ZOOM = 4;
const DRAG_FROM = 4;  // Pixels. A hand that moves less than this is clicking.

for (const frame of all(".frame:has(svg)")) {
    const pane = frame.querySelector(".picture"), svg = pane.querySelector("svg");
    const natural = svg.width.baseVal.value, shape = natural / svg.height.baseVal.value;
    svg.style.setProperty("--natural", natural + "px");
    const fitting = () => Math.min(pane.offsetWidth, parseFloat(getComputedStyle(pane).maxHeight) * shape) - 1;

    // The point of the picture that is at (x, y) on the screen stays there.
    const zoom = (factor, x, y) => {
        const before = svg.getBoundingClientRect();
        const width = Math.max(Math.min(before.width * factor, natural * MOST_ZOOM), Math.min(fitting(), natural));
        svg.style.setProperty("--zoomed", width + "px");
        const after = svg.getBoundingClientRect(), grown = after.width / before.width;
        pane.scrollBy(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
    };
    for (const button of all("[data-zoom]", frame)) button.addEventListener("click", () => {
        const box = pane.getBoundingClientRect();
        const factor = { "+": ZOOM_STEP, "-": 1 / ZOOM_STEP, "0": 0 }[button.dataset.zoom];
        zoom(factor, box.left + box.width / 2, box.top + box.height / 2);
    });
    // A pinch on a touchpad arrives as the wheel with Ctrl.
    pane.addEventListener("wheel", event => {
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        zoom(ZOOM_STEP ** (-event.deltaY / 100), event.clientX, event.clientY);
    }, { passive: false });

    let grip = null;
    pane.addEventListener("pointerdown", event => {
        const isDrag = event.pointerType === "mouse" && svg.contains(event.target);
        grip = isDrag ? { x: event.clientX, y: event.clientY, left: pane.scrollLeft, top: pane.scrollTop } : null;
    });
    pane.addEventListener("pointerup", () => { grip = null; });
    pane.addEventListener("pointermove", event => {
        if (!grip || event.buttons !== 1) return;
        const x = event.clientX - grip.x, y = event.clientY - grip.y;
        // Once the pane has captured the pointer, letting go is no click on a node.
        if (Math.hypot(x, y) > DRAG_FROM) pane.setPointerCapture(event.pointerId);
        if (pane.hasPointerCapture(event.pointerId)) pane.scrollTo(grip.left - x, grip.top - y);
    });
}
