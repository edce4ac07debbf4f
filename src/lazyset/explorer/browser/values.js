// One value, as the kernel describes it.

function drawValue(value) {
  switch (value.kind) {
    case "image": {
      const { source: src, width, height, caption } = value;
      const picture = h("img", { src, width, height, alt: `image, ${caption}`, class: value.enlarged ? "lzx-pixels" : null });
      return h("span", { class: "lzx-media" }, picture, muted(caption));
    }
    case "audio": {
      const player = h("audio", { src: value.source, controls: "", preload: "metadata" });
      return h("span", { class: "lzx-media" }, player, muted(value.caption));
    }
    case "placeholder":
      return h("span", { class: "lzx-box" }, value.caption);
    case "chat":
      return h("div", { class: "lzx-chat" }, value.turns.map(drawTurn), value.more && muted(value.more));
    case "list":
      if (!value.items.length) return muted("[]");
      return h("div", { class: "lzx-list" }, value.items.map((item) => h("div", {}, drawValue(item))), value.more && muted(value.more));
    case "fields":
      return drawFields(value.fields);
    default:
      return h("bdi", { class: `lzx-${value.kind}` }, value.text);
  }
}

function drawTurn({ role, text, extra }) {
  const isUser = ["user", "human"].includes(role);
  return h(
    "div",
    { class: isUser ? "lzx-turn lzx-user" : "lzx-turn" },
    h("b", {}, role),
    text && h("bdi", {}, text),
    extra && h("bdi", { class: "lzx-extra" }, extra),
  );
}

function drawFields(fields) {
  return h("dl", { class: "lzx-fields" }, fields.map(([name, value]) => [h("dt", {}, name), h("dd", {}, drawValue(value))]));
}
