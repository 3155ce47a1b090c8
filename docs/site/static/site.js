addEventListener("load", () => {
  // A schedule plays in a frame. Make that as tall as its content, so that only the page scrolls.
  for (const frame of document.querySelectorAll(".cell_output iframe")) {
    const content = frame.contentDocument.documentElement;
    const fit = () => (frame.style.height = `${content.offsetHeight + 1}px`);
    new ResizeObserver(fit).observe(content);
  }

  // A graph's text is too small on a phone, so each picture links to itself at full size.
  for (const picture of document.querySelectorAll("article img:not(a img)")) {
    const link = Object.assign(document.createElement("a"), { href: picture.src });
    picture.replaceWith(link);
    link.append(picture);
  }
});
