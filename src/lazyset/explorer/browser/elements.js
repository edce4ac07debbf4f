// Making elements. A string among the children becomes a text node, so data is never read as markup.

function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child instanceof Node || (child && child !== true)));
}

function button(key, label, onclick, attributes, ...children) {
  return h("button", { type: "button", "data-key": key, title: label, "aria-label": label, onclick, ...attributes }, children);
}

const muted = (...children) => h("span", { class: "lzx-muted" }, children);
const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Makes the items one stop for Tab. The arrow keys, Home and End move among them.
function roving(items) {
  items.forEach((item, index) => {
    item.tabIndex = index ? -1 : 0;
    item.addEventListener("focus", () => items.forEach((other) => (other.tabIndex = other === item ? 0 : -1)));
    item.addEventListener("keydown", (event) => {
      const [before, after] = [index - 1, index + 1];
      const moves = { ArrowUp: before, ArrowLeft: before, ArrowDown: after, ArrowRight: after, Home: 0, End: items.length - 1 };
      if (event.target !== item || !(event.key in moves)) return;
      event.preventDefault();
      items[moves[event.key]]?.focus();
    });
  });
  return items;
}

const withKey = (root, key) => [...root.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);

// Redraws, and gives the focus back to the element that takes the place of the one that had it.
function keepingFocus(root, redraw) {
  const focused = root.getRootNode().activeElement;
  const hadFocus = root.contains(focused);
  redraw();
  if (hadFocus && !root.contains(focused)) (withKey(root, focused.dataset.key) ?? root).focus({ preventScroll: true });
}
