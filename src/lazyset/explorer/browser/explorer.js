// One view of an explorer: its controls, and its talk with the kernel.

const TYPING_MILLISECONDS = 400;

class View {
  constructor(model, host) {
    Object.assign(this, { model, host, id: Math.random(), clock: 0, unanswered: 0, wantsRow: false });
    this.send = (request) => {
      this.unanswered += 1;
      model.send({ ...request, view: this.id, seen: this.clock });
    };
    this.open = (row) => {
      this.wantsRow = true;
      this.send({ action: "open", row });
    };
    this.build();
  }

  build() {
    const { send } = this;
    const box = (action, label, placeholder) => {
      const submit = () => {
        clearTimeout(input.timer);
        send({ action, text: input.value });
      };
      const input = h("input", {
        type: "text",
        class: `lzx-${action}`,
        "aria-label": label,
        placeholder,
        spellcheck: false,
        onkeydown: (event) => event.key === "Enter" && !event.isComposing && submit(),
        oninput() {
          clearTimeout(input.timer);
          // Half-typed SQL would only be an error.
          if (action === "search" || !input.value) input.timer = setTimeout(submit, TYPING_MILLISECONDS);
        },
      });
      return input;
    };
    this.search = box("search", "Search", "Search text");
    this.where = box("where", "SQL filter", "SQL filter, then Enter");
    this.splits = h("select", { "aria-label": "Split", hidden: "", onchange: () => this.reset({ action: "split", name: this.splits.value }) });
    this.layout = button("layout", "Image grid", () => send({ action: "layout", grid: !this.page.grid }), { hidden: "" }, "Image grid");
    this.count = h("b", { class: "lzx-count", role: "status" });
    this.chips = h("span", { class: "lzx-chips lzx-grow" });
    this.bar = h("progress", { max: 1, "aria-label": "Progress" });
    this.task = muted();
    this.work = h("span", { class: "lzx-work", hidden: "" }, this.task, this.bar, button("cancel", "Cancel", () => send({ action: "cancel" }), {}, "Cancel"));
    this.cancelled = h("span", { class: "lzx-cancelled", hidden: "" }, muted("Cancelled"), button("resume", "Resume", () => send({ action: "resume" }), {}, "Resume"));
    this.error = h("div", { class: "lzx-error", role: "alert", hidden: "" });
    this.rows = h("div", { class: "lzx-rows" });
    this.panel = h("div");
    this.pager = h("span", { class: "lzx-pager" });
    this.code = h("code", { class: "lzx-code", title: "The code that gives these rows" });
    this.root = h(
      "div",
      // The first keeps JupyterLab's shortcuts away from these keys, and the classes MathJax from dollar signs.
      { "data-lm-suppress-shortcuts": true, class: "lzx tex2jax_ignore mathjax_ignore", tabindex: -1, onkeydown: (event) => this.onKey(event) },
      h("div", { class: "lzx-line" }, this.splits, this.search, this.where, this.layout),
      h("div", { class: "lzx-line" }, this.count, this.chips, this.work, this.cancelled),
      this.error,
      h("div", { class: "lzx-body" }, this.rows, this.panel),
      h("div", { class: "lzx-line" }, this.pager, this.code),
    );
  }

  receive(answer) {
    if (answer.view === this.id) this.unanswered -= 1;
    // Every view hears every answer, but one that was made for a view further ahead leaves parts out.
    if (answer.seen <= this.clock && answer.clock >= this.clock) {
      if (!this.host.contains(this.root)) fill(this.host, this.root);
      const parts = answer.clock > this.clock ? answer.parts : {};
      this.clock = answer.clock;
      keepingFocus(this.root, () => this.draw(parts));
      this.drawWork(answer);
    }
    if (this.unanswered <= 0 && (answer.work || answer.clock > this.clock)) this.send({ action: "poll" });
  }

  draw({ page, charts, row }) {
    if (page) this.drawPage(page);
    if (charts) this.charts = charts;
    if (this.page && (page || charts)) this.drawCounts();
    if (row && this.wantsRow) {
      const wasOpen = Boolean(this.row);
      this.row = row;
      fill(this.panel, drawOpenedRow(row, this.open, () => this.close()));
      if (!wasOpen) this.panel.firstChild.focus({ preventScroll: true });
    }
  }

  drawPage(page) {
    const before = this.page;
    this.page = page;
    if (page.generation !== before?.generation) this.close();
    for (const name of ["search", "where"]) {
      if (page[name] !== before?.[name] && !this[name].matches(":focus")) this[name].value = page[name];
    }
    if (!before) {
      fill(this.splits, page.splits.map((name) => h("option", { value: name }, name)));
      this.host.append(h("style", {}, `.${this.model.get("_still_class")} { display: none; }`));
    }
    this.splits.value = page.split;
    this.splits.hidden = page.splits.length === 1 && !page.split;
    this.layout.hidden = !page.hasImages;
    this.layout.setAttribute("aria-pressed", page.grid);
    const notes = [
      !page.rows.length && "No rows.",
      page.hiddenColumns > 0 && `${counted(page.hiddenColumns, "more column")}. Open a row to see them.`,
    ];
    const note = notes.filter(Boolean).map((text) => h("div", { class: "lzx-note" }, muted(text)));
    fill(this.rows, drawTable(page, this.send, this.open), page.grid && drawGrid(page, this.open), note);
    this.rows.scrollTop = 0;
    // The heading stays while rows scroll beneath it, so it needs the page's own colour.
    this.root.style.setProperty("--lzx-ground", groundOf(this.root));
    fill(this.code, page.code);
    this.drawChips();
  }

  drawChips() {
    const { page, send } = this;
    const chip = (text, request) => button(`chip ${text}`, `Remove ${text}`, () => send(request), { class: "lzx-chip" }, h("bdi", {}, text), " ×");
    const chips = page.picks.map(({ column, text }) => chip(text, { action: "unpick", column }));
    if (page.sort !== null) chips.push(chip(`sorted by ${page.sort}`, { action: "unsort" }));
    const isNarrowed = chips.length > 0 || page.search || page.where;
    fill(this.chips, chips, isNarrowed && button("clear", "Clear all", () => this.reset({ action: "clear" }), {}, "Clear all"));
  }

  drawCounts() {
    const { page } = this;
    const charts = this.charts?.split === page.split ? this.charts : undefined;
    const isCurrent = charts?.generation === page.generation;
    const count = isCurrent ? charts.count : page.count;
    if (count === null) fill(this.count, "Rows not counted yet");
    else fill(this.count, charts && count !== charts.total ? `${number(count)} of ${counted(charts.total, "row")}` : counted(count, "row"));
    const [drawn, failures] = [charts?.columns, charts?.failures].map((each) => new Map(Object.entries(each ?? {})));
    this.rows.querySelectorAll(".lzx-chart").forEach((slot, index) => {
      const column = page.columns[index];
      const failure = failures.has(column.name) && h("span", { title: failures.get(column.name) }, muted("no chart"));
      slot.setAttribute("aria-busy", !isCurrent);
      fill(slot, drawn.has(column.name) ? drawChart(column, drawn.get(column.name), charts.count, this.send) : failure);
    });
    this.drawPager(count);
  }

  drawPager(count) {
    const { offset, size, rows, hasNext } = this.page;
    const step = (label, text, to, isPossible) => button(label, label, () => isPossible && this.go(to), { "aria-disabled": !isPossible }, text);
    const last = count === null ? Number.MAX_SAFE_INTEGER : Math.floor((count - 1) / size) * size;
    const onkeydown = (event) => {
      const row = Number(event.target.value.replaceAll(",", ""));
      if (event.key === "Enter" && Number.isSafeInteger(row)) this.go(row);
    };
    // New counts must not take away a number that is being typed.
    if (this.pagerOf !== this.page) {
      this.first = h("input", { type: "text", inputmode: "numeric", value: number(offset), "aria-label": "First row", "data-key": "first", onkeydown });
      this.pagerOf = this.page;
    }
    const hadFocus = this.first.matches(":focus");
    fill(
      this.pager,
      step("First page", "«", 0, offset > 0),
      step("Previous page", "‹", offset - size, offset > 0),
      this.first,
      rows.length > 0 && muted(`to ${number(offset + rows.length - 1)}`),
      step("Next page", "›", offset + size, hasNext),
      step("Last page", "»", last, hasNext),
    );
    if (hadFocus) this.first.focus({ preventScroll: true });
  }

  drawWork({ work, error, isCancelled }) {
    const hadFocus = this.work.matches(":focus-within") || this.cancelled.matches(":focus-within");
    this.work.hidden = !work;
    this.cancelled.hidden = !isCancelled || Boolean(work);
    if (hadFocus) (work ? this.work.lastChild : isCancelled ? this.cancelled.lastChild : this.root).focus();
    if (work) fill(this.task, work.label);
    if (work?.fraction) this.bar.value = work.fraction;
    else this.bar.removeAttribute("value");
    if (error !== this.error.textContent) fill(this.error, error);
    this.error.hidden = !error;
  }

  go(offset) {
    this.send({ action: "go", offset });
  }

  reset(request) {
    for (const input of [this.search, this.where]) {
      clearTimeout(input.timer);
      input.value = "";
    }
    this.send(request);
  }

  close() {
    const { row } = this;
    const hadFocus = this.panel.matches(":focus-within");
    Object.assign(this, { row: undefined, wantsRow: false });
    fill(this.panel);
    if (hadFocus) (withKey(this.rows, `row ${row.number - this.page.offset}`) ?? this.root).focus();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation();
    const { page } = this;
    const isBrowsing = page && !event.target.closest("input, select, .lzx-opened");
    if (event.key === "Escape" && this.row) this.close();
    else if (event.key === "Escape") this.send({ action: "cancel" });
    else if (event.key === "/" && isBrowsing) this.search.focus();
    else if (event.key === "PageDown" && isBrowsing) page.hasNext && this.go(page.offset + page.size);
    else if (event.key === "PageUp" && isBrowsing) this.go(page.offset - page.size);
    else return;
    event.preventDefault();
  }
}

// Returns the colour that is painted beneath an element. If nothing is, it is the opposite of the text's.
function groundOf(element) {
  for (let each = element; each; each = each.parentElement ?? each.getRootNode().host) {
    const colour = getComputedStyle(each).backgroundColor;
    if (colour.startsWith("rgb(")) return colour;
  }
  return Number(getComputedStyle(element).color.match(/[\d.]+/)?.[0]) > 128 ? "#1e1e1e" : "#fff";
}

export default {
  render({ model, el }) {
    const view = new View(model, el);
    const receive = (answer) => view.receive(answer);
    // A change of theme is a change of some attribute of the page.
    const theme = new MutationObserver(() => view.root.style.setProperty("--lzx-ground", groundOf(view.root)));
    for (const each of [document.documentElement, document.body]) theme.observe(each, { attributes: true });
    model.on("msg:custom", receive);
    try {
      view.send({ action: "start" });
    } catch (error) {
      console.info("lazyset: there is no kernel, so the first rows are shown as they were saved.", error);
    }
    return () => {
      theme.disconnect();
      model.off("msg:custom", receive);
    };
  },
};
