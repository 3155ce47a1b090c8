"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tags = (element, kind) => [...element.classList].filter(name => name.startsWith(kind + "-"));
const LINKED = '[class*="line-"], [class*="root-"]';
let chosen = null;

// A line of source stands for all that came from it. Anything else stands for its own node.
function counterparts(element) {
    const lines = tags(element, "line"), roots = tags(element, "root");
    if (!roots.length) return lines.flatMap(line => all("." + line));
    return [...roots.flatMap(root => all("." + root)), ...lines.flatMap(line => all("#source ." + line))];
}

function choose(element) {
    chosen = element;
    all(".lit").forEach(each => each.classList.remove("lit"));
    if (element) counterparts(element).forEach(each => each.classList.add("lit"));
    for (const pane of all(".linked")) {
        const lit = all(".lit", pane);
        const first = lit.find(each => each.textContent.includes(" = ")) ?? lit[0];
        if (first && !pane.contains(element)) reveal(first);
    }
    describe();
}

// Unlike scrollIntoView, this moves the pane and not the page.
function reveal(element) {
    const scroller = element.closest(".scroller");
    const frame = scroller.getBoundingClientRect(), box = element.getBoundingClientRect();
    if (box.top < frame.top || box.bottom > frame.bottom) scroller.scrollTop += box.top - frame.top - frame.height / 3;
    if (element.matches(".node") && (box.left < frame.left || box.right > frame.right)) {
        scroller.scrollLeft += box.left - frame.left - frame.width / 2;
    }
}

function describe() {
    const footer = document.getElementById("chosen");
    const statements = all("#kernels .lit code");
    const statement = statements.find(line => line.closest(".row") === chosen)
        ?? statements.find(line => line.textContent.includes(" = ")) ?? statements[0];
    footer.replaceChildren(...[document.querySelector("#source .lit code"), statement].filter(Boolean).map(line =>
        Object.assign(document.createElement("code"), { textContent: line.textContent.trim() })));
    footer.hidden = !footer.children.length;
}

// Each pane is one stop for the Tab key, and the arrows move within it.
for (const pane of all(".linked")) {
    const items = all(LINKED, pane);
    if (pane.matches(".picture")) {
        const panel = item => item.id.includes("panel1");
        items.sort((a, b) => panel(a) - panel(b) || a.getBBox().y - b.getBBox().y);
    }
    items.forEach((item, at) => {
        item.setAttribute("role", "button");
        item.setAttribute("tabindex", at ? -1 : 0);
        item.addEventListener("click", () => { item.focus(); choose(item); });
        item.addEventListener("focus", () => items.forEach(each => each.setAttribute("tabindex", each === item ? 0 : -1)));
        item.addEventListener("keydown", event => {
            const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1, Enter: at, " ": at }[event.key];
            if (to === undefined) return;
            event.preventDefault();
            items[to]?.focus();
            choose(items[to] ?? item);
        });
    });
}

const tabs = all("[role=tab]");

function show(tab) {
    for (const each of tabs) {
        each.setAttribute("aria-selected", each === tab);
        each.tabIndex = each === tab ? 0 : -1;
        document.getElementById(each.getAttribute("aria-controls")).hidden = each !== tab;
    }
    choose(chosen);
}

tabs.forEach(tab => tab.addEventListener("click", () => show(tab)));
document.addEventListener("keydown", event => {
    if (event.key === "Escape") choose(null);
    const by = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    // With Alt the browser goes back, and inside wide text the arrows scroll.
    if (!by || event.altKey || event.metaKey || event.target.matches("pre, .scroller")) return;
    event.preventDefault();
    const next = tabs[tabs.findIndex(tab => tab.tabIndex === 0) + by];
    const hadFocus = event.target.closest("#graph");
    if (next) show(next);
    if (next && hadFocus) next.focus();
});
show(tabs[0]);
