// A page of rows as a table or a grid of images, and one row in full.

function drawTable(page, send, open) {
  const headings = page.columns.map((column) => {
    const order = page.sort !== column.name ? null : page.reverse ? "descending" : "ascending";
    const arrow = { ascending: " ↑", descending: " ↓" }[order];
    const sort = () => send({ action: "sort", column: column.name });
    const title = column.isSortable
      ? button(`sort ${column.name}`, `Sort by ${column.title}`, sort, { class: "lzx-name" }, column.title, arrow)
      : h("span", { class: "lzx-name" }, column.title);
    return h("th", { scope: "col", "aria-sort": order }, title, muted(column.type), h("div", { class: "lzx-chart" }));
  });
  const rows = page.rows.map((cells, index) =>
    h(
      "tr",
      opening(page, index, open),
      h("td", { class: "lzx-right" }, muted(number(page.offset + index))),
      cells.map((cell, at) => h("td", { class: page.columns[at].isNumeric ? "lzx-right" : null }, drawCell(cell))),
    ),
  );
  const head = h("thead", {}, h("tr", {}, h("th", { "aria-label": "Row" }), headings));
  return h("table", {}, head, h("tbody", {}, page.grid ? [] : roving(rows)));
}

function drawCell(cell) {
  const isLong = cell.kind === "chat" || (cell.kind === "text" && cell.text.length > 24);
  return h("div", { class: isLong ? `lzx-cell lzx-long lzx-long-${cell.kind}` : "lzx-cell" }, drawValue(cell));
}

function drawGrid(page, open) {
  const image = page.columns.findIndex((column) => column.isImage);
  const cards = page.rows.map((cells, index) => {
    const caption = cells.find((cell) => cell.kind === "label") ?? cells.find((cell) => cell.kind === "text");
    const attributes = { ...opening(page, index, open), class: "lzx-card", role: "button" };
    return h("div", attributes, drawValue(cells[image]), caption && h("div", { class: "lzx-caption" }, drawValue(caption)));
  });
  return h("div", { class: "lzx-grid" }, roving(cards));
}

function opening(page, index, open) {
  return {
    "data-key": `row ${index}`,
    onclick(event) {
      // Neither working a player nor marking text to copy opens the row.
      const marked = getSelection();
      const isMarking = !marked.isCollapsed && event.currentTarget.contains(marked.anchorNode);
      if (!event.target.closest("audio") && !isMarking) open(page.offset + index);
    },
    onkeydown(event) {
      if (event.target !== event.currentTarget || !["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      open(page.offset + index);
    },
  };
}

function drawOpenedRow(row, open, close) {
  const move = (by) => open(Math.max(0, row.number + by));
  const onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !event.target.closest("audio")) move(by);
  };
  return h(
    "section",
    { class: "lzx-opened", role: "dialog", "aria-label": `Row ${row.number}`, tabindex: 0, "data-key": "opened", onkeydown },
    h(
      "div",
      { class: "lzx-line" },
      h("b", { class: "lzx-grow" }, `Row ${number(row.number)}`),
      button("previous row", "Previous row", () => move(-1), {}, "‹"),
      button("next row", "Next row", () => move(1), {}, "›"),
      button("close", "Close the row", close, {}, "×"),
    ),
    drawFields(row.fields),
  );
}
