// Plays the accesses of each step of a schedule. display/accesses.py says what an event holds.

const WIDTH = 480, HEIGHT = 200, LARGEST_CELL = 14;  // Pixels, for all the grids of a card.
const PLAY_SECONDS = 20, SLOWEST_RATE = 6;  // Accesses a second.
const INK = "#1a1a1a", RULE = "#888888", UNTOUCHED = "#ffffff", FETCH = "#d00000";

// The reverse of `_packed` in player.py.
async function unpacked(text) {
    const bytes = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    let total = 0;
    return new Int32Array(await new Response(stream).arrayBuffer()).map(difference => total += difference);
}

// `touched` holds cells, and `current` the cell, the lane or worker, and the fetch of each touch.
function paintGrid(canvas, grid, side, touched, current) {
    const scale = 2, pen = canvas.getContext("2d");  // Sharp on a dense screen.
    const width = grid.columns * side, height = grid.rows * side;
    Object.assign(canvas, { width: width * scale, height: height * scale });
    canvas.style.width = width + "px";
    pen.scale(scale, scale);
    const corner = cell => [cell % grid.columns * side, Math.floor(cell / grid.columns) * side];
    pen.fillStyle = UNTOUCHED;
    pen.fillRect(0, 0, width, height);
    for (const cell of touched) {
        pen.fillStyle = "#" + grid.shades[cell].toString(16).padStart(6, "0");
        pen.fillRect(...corner(cell), side, side);
    }
    pen.strokeStyle = RULE;
    const rows = grid.blocks[0] || grid.rows, columns = grid.blocks[1] || grid.columns;
    for (let y = 0; y < grid.rows && !grid.edges.length; y += rows) {
        for (let x = 0; x < grid.columns; x += columns) pen.strokeRect(x * side, y * side, columns * side, rows * side);
    }
    for (const [from, to] of grid.edges.filter(([, to]) => touched.has(to))) {
        const [x0, y0] = corner(from), [x1, y1] = corner(to);
        pen.stroke(new Path2D(`M${x0 + side / 2} ${y0 + side}L${x1 + side / 2} ${y1}`));
    }
    pen.strokeStyle = INK;
    pen.fillStyle = FETCH;
    for (const { cell, isFetch } of current) {
        const [x, y] = corner(cell);
        pen.strokeRect(x, y, side, side);
        if (isFetch) pen.fillRect(x + side / 4, y + side / 4, side / 2, side / 2);
    }
}

function sentence(scene, first, current, fetched) {
    const { events, grids, who, unit } = scene, grid = grids[events.grid[first]];
    const verb = !grid.isInMemory && !grid.edges.length ? "computes" : events.is_write[first] ? "writes" : "reads";
    const numbers = current.map(each => each.who), low = Math.min(...numbers), high = Math.max(...numbers);
    const by = !who ? "" : low === high ? `, by ${who} ${low}` : `, by ${who}s ${low} to ${high}`;
    const cells = new Set(current.map(each => each.cell)).size, now = current.filter(each => each.isFetch).length;
    const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
    return `Task ${events.task[first]} ${verb} ${counted(cells, "element")} of ${grid.label}${by}. `
        + `That costs ${counted(now, unit)}, and makes ${fetched.toLocaleString("en")} so far.`;
}

async function setUpCard(card) {
    const scene = JSON.parse(card.dataset.scene), { events, grids } = scene;
    for (const name in events) events[name] = await unpacked(events[name]);
    for (const grid of grids) grid.shades = await unpacked(grid.shades);
    const slider = card.querySelector("input"), play = card.querySelector("[data-play]");
    const canvases = card.querySelectorAll("canvas"), output = card.querySelector("output");
    const columns = grids.reduce((total, grid) => total + grid.columns, 0), rows = Math.max(...grids.map(grid => grid.rows));
    const side = Math.max(Math.floor(Math.min(WIDTH / columns, HEIGHT / rows, LARGEST_CELL)), 3);
    const groups = (events.group.at(-1) ?? -1) + 1;
    slider.max = groups;

    // At 0 it shows the whole step. At n, the first n accesses, with the last one marked.
    function show(count) {
        slider.value = count;
        const touched = grids.map(() => new Set()), current = [];
        let fetched = 0, at = 0;
        for (; events.group[at] < (count || groups); at++) {
            touched[events.grid[at]].add(events.cell[at]);
            fetched += events.is_fetch[at];
            if (events.group[at] === count - 1) current.push({ cell: events.cell[at], who: events.who[at], isFetch: events.is_fetch[at] });
        }
        grids.forEach((grid, number) =>
            paintGrid(canvases[number], grid, side, touched[number], number === events.grid[at - 1] ? current : []));
        output.textContent = count ? sentence(scene, at - 1, current, fetched) : "The whole step. Play it, or go an access at a time.";
    }

    let frame = null;
    function stop() {
        cancelAnimationFrame(frame);
        frame = null;
        play.setAttribute("aria-pressed", false);
    }
    play.addEventListener("click", () => {
        if (frame) return stop();
        const from = slider.valueAsNumber % groups || 1, start = performance.now();
        const rate = Math.max(groups / PLAY_SECONDS, SLOWEST_RATE);
        (function advance() {
            const count = Math.min(from + Math.floor((performance.now() - start) / 1000 * rate), groups);
            show(count);
            play.setAttribute("aria-pressed", true);
            if (count < groups) frame = requestAnimationFrame(advance); else stop();
        })();
    });
    for (const button of card.querySelectorAll("[data-by]")) button.addEventListener("click", () => {
        stop();
        show(Math.min(Math.max(slider.valueAsNumber + Number(button.dataset.by), 0), groups));
    });
    slider.addEventListener("input", () => { stop(); show(slider.valueAsNumber); });
    show(0);
}

document.querySelectorAll(".card").forEach(setUpCard);
