// The page as a whole: its tabs, its theme, its keys, and printing.

// The address holds the tab and the theme, so that a reload or a shared link keeps them.
const remembered = name => new URLSearchParams(location.search).get(name);

function remember(name, value) {
    const address = new URL(location);
    address.searchParams.set(name, value);
    try { history.replaceState(null, "", address); } catch { /* A sandboxed frame has no address. */ }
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

tabs.forEach(tab => tab.addEventListener("click", () => { show(tab); remember("step", tab.id.slice("tab-".length)); }));
show(tabs.find(tab => tab.id === "tab-" + remembered("step")) ?? tabs[0]);

function turnTab(by, hadFocus) {
    const next = tabs[tabs.findIndex(tab => tab.tabIndex === 0) + by];
    next?.click();
    if (hadFocus) next?.focus();
}

const SIDEWAYS = 60;  // Pixels for each press.

document.addEventListener("keydown", event => {
    // Those are the browser's own: back, and the zoom of the whole page. AltGr types a bracket.
    if ((event.altKey || event.metaKey || event.ctrlKey) && !event.getModifierState("AltGraph")) return;
    const { key, target } = event;
    const arrow = { ArrowRight: 1, ArrowLeft: -1 }[key], bracket = { "]": 1, "[": -1 }[key];
    const scroller = target.closest("pre, .scroller");
    if (key === "Escape") choose(null);
    else if (["+", "=", "-", "0"].includes(key)) {
        const panel = target.closest(".frame") ?? document.querySelector("[role=tabpanel]:not([hidden])");
        panel.querySelector(`[data-zoom="${key.replace("=", "+")}"]`)?.click();
    }
    else if (arrow && scroller) scroller.scrollBy(arrow * SIDEWAYS, 0);
    else if (bracket || (arrow && !target.matches("input"))) turnTab(arrow ?? bracket, target.closest("#graph"));
    else return;
    event.preventDefault();
});

const themeButton = document.getElementById("theme"), systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme = remembered("theme");

function paint() {
    const isDark = chosenTheme ? chosenTheme === "dark" : systemIsDark.matches;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    themeButton.setAttribute("aria-pressed", isDark);
}

themeButton.addEventListener("click", () => {
    chosenTheme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    remember("theme", chosenTheme);
    paint();
});
systemIsDark.addEventListener("change", () => { if (!matchMedia("print").matches) paint(); });
paint();

// print.css does the rest.
addEventListener("beforeprint", () => {
    const closed = all("details.schedule:not([open])");
    closed.forEach(each => { each.open = true; });
    document.documentElement.dataset.theme = "light";
    addEventListener("afterprint", () => { closed.forEach(each => { each.open = false; }); paint(); }, { once: true });
});
