// Choosing a thing lights its counterparts. classes.py says what the classes mean.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tags = (element, kind) => [...element.classList].filter(name => name.startsWith(kind + "-"));
const sharing = (element, kind, where = "") => tags(element, kind).flatMap(name => all(`${where} .${name}`));
const isRefusal = element => tags(element, "refusal").length > 0;
const LINKED = '[class*="line-"], [class*="root-"], [class*="refusal-"]';
let chosen = null;

// A line of source stands for all that came from it. Anything else stands for its own nodes.
function counterparts(element) {
    if (element.closest("#source")) return sharing(element, "line");
    const found = [...sharing(element, "root"), ...sharing(element, "line", "#source")];
    // Two refusals may be about one node, and are still not counterparts.
    return isRefusal(element) ? [...found.filter(each => !isRefusal(each)), ...sharing(element, "refusal")] : found;
}

// Of the lit things in a pane, the one that says most about what was chosen.
function mostTelling(pane) {
    if (!chosen) return undefined;
    const [kernel] = tags(chosen, "kernel");
    const nearer = all(isRefusal(chosen) ? ".words.lit" : `[data-kernel=${kernel}] .lit`, pane);
    const lit = nearer.length ? nearer : all(".lit:not(.edge, .words)", pane);
    return lit.find(each => each === chosen) ?? lit.find(each => each.textContent.includes(" = ")) ?? lit[0];
}

function choose(element) {
    chosen = element;
    all(".lit").forEach(each => each.classList.remove("lit"));
    if (element) counterparts(element).forEach(each => each.classList.add("lit"));
    for (const pane of all(".linked")) {
        const first = mostTelling(pane);
        if (first && !pane.contains(element)) reveal(first);
    }
    describe();
}

// Unlike scrollIntoView, this moves the pane and not the page.
function reveal(element) {
    const scroller = element.closest(".scroller");
    const frame = scroller.getBoundingClientRect(), box = element.getBoundingClientRect();
    if (box.top < frame.top || box.bottom > frame.bottom) scroller.scrollTop += box.top - frame.top - frame.height / 3;
    if (element.closest("svg") && (box.left < frame.left || box.right > frame.right)) {
        scroller.scrollLeft += box.left - frame.left - frame.width / 2;
    }
}

function describe() {
    const footer = document.getElementById("chosen");
    const lines = all("#source, #kernels").map(pane => mostTelling(pane)?.querySelector("code"));
    footer.replaceChildren(...lines.filter(Boolean).map(line =>
        Object.assign(document.createElement("code"), { textContent: line.textContent.trim() })));
    footer.hidden = !footer.children.length;
}

// Each pane is one stop for the Tab key, and the arrows move within it.
for (const pane of all(".linked")) {
    // A refusal's edge has its words in the middle. The keyboard stops at those, and a click at either.
    const items = all(LINKED, pane).filter(item => !item.matches(".edge"));
    for (const edge of all(`.edge:is(${LINKED})`, pane)) edge.addEventListener("click", () => choose(edge));
    if (pane.matches(".picture")) {
        const part = item => item.matches(".words") ? 2 : item.id.includes("panel1");
        items.sort((a, b) => part(a) - part(b) || a.getBBox().y - b.getBBox().y);
    }
    items.forEach((item, at) => {
        item.setAttribute("role", "button");
        item.setAttribute("tabindex", at ? -1 : 0);
        item.addEventListener("click", () => { item.focus({ preventScroll: true }); choose(item); });
        item.addEventListener("focus", () => {
            items.forEach(each => each.setAttribute("tabindex", each === item ? 0 : -1));
            if (item.matches(":focus-visible")) item.scrollIntoView({ block: "nearest" });
        });
        item.addEventListener("keydown", event => {
            const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1, Enter: at, " ": at }[event.key];
            if (to === undefined || event.shiftKey) return;
            event.preventDefault();
            items[to]?.focus({ preventScroll: true });
            (items[to] ?? item).scrollIntoView({ block: "nearest" });
            choose(items[to] ?? item);
        });
    });
}
