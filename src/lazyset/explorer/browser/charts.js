// The chart over a column. The selection is drawn in colour, over the shape of the whole dataset in grey.

function drawChart(column, chart, selected, send) {
  const barButton = (bar, className, ...children) => {
    const what = chart.kind === "length" && chart.bars.includes(bar) ? `length ${bar.label}` : bar.label;
    const label = `${column.title}, ${what}: ${counted(bar.count, "row")}`;
    const pick = (event) => send({ action: "pick", column: column.name, bar: bar.bar, add: event.shiftKey });
    const attributes = { class: className, "aria-pressed": bar.picked };
    return button(`bar ${bar.bar} ${column.name}`, label, pick, attributes, children);
  };
  const bars = (chart.kind === "values" ? topValues : histogram)(chart.bars, selected, barButton);
  const apart = chart.apart.map((bar) => barButton(bar, "lzx-apart", `${bar.label} ${share(bar.count, selected)}`));
  roving([...bars, ...apart]);
  const [start, stop] = chart.ends;
  return h(
    "div",
    { role: "group", "aria-label": `Chart of ${column.title}` },
    h("div", { class: chart.kind === "values" ? "lzx-top" : "lzx-histogram" }, bars),
    chart.kind !== "values" && h("div", { class: "lzx-under" }, muted(start), chart.kind === "length" && muted("length"), muted(stop)),
    h("div", { class: "lzx-under" }, chart.others > 0 && muted(`others ${share(chart.others, selected)}`), apart),
  );
}

function histogram(bars, selected, barButton) {
  const layer = (size, className) => {
    const tallest = Math.max(...bars.map((bar) => bar[size]));
    // A bar with any rows stays visible beside a tall one.
    return (bar) => bar[size] > 0 && h("i", { class: className, style: { height: `max(2px, ${(100 * bar[size]) / tallest}%)` } });
  };
  const [whole, part] = [layer("total", "lzx-whole"), layer("count", "lzx-part")];
  return bars.map((bar) => barButton(bar, "lzx-bar", whole(bar), part(bar)));
}

function topValues(bars, selected, barButton) {
  return bars.map((bar) => {
    const part = h("i", { style: { width: `${(100 * bar.count) / (selected || 1)}%` } });
    return barButton(bar, "lzx-value", part, h("bdi", {}, bar.label), h("span", {}, share(bar.count, selected)));
  });
}

function share(count, total) {
  const percent = (100 * count) / (total || 1);
  if (percent > 0 && percent < 1) return "<1%";
  return percent > 99 && percent < 100 ? ">99%" : `${Math.round(percent)}%`;
}
