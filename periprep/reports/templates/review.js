"use strict";
const PAGE_SIZE = 60;
const MAX_CONTEXT_IMAGES = 3;
const data = JSON.parse(document.getElementById("review-data").textContent);
const controls = document.getElementById("controls").elements;
const images = data.images.map(([source, subject, marks, labelRow, eyes]) => ({
  source,
  subject,
  labelRow,
  marks: new Set(marks),
  eyes: eyes.map(([side, status, detail, quality, flip, uri]) => ({ side, status, detail, quality, flip, uri })),
}));
const imagesBySource = new Map(images.map((image) => [image.source, image]));
const imagesBySubject = Map.groupBy(images, (image) => image.subject);
const subjects = [...imagesBySubject.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
let entries = [];
let hasUnsavedMarks = false;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const getQuality = (image) => Math.min(...image.eyes.map((eye) => eye.quality ?? 2));
const getOtherImages = (subject, excluded) =>
  imagesBySubject.get(subject).filter((image) => image !== excluded && image.eyes.some((eye) => eye.uri));

// An entry is an image under a heading. Its context is images to compare it with.
const ORDERS = {
  subject: () =>
    subjects.flatMap((subject) => imagesBySubject.get(subject).map((image) => ({ image, heading: subject ?? "No subject" }))),
  quality: () => images.toSorted((a, b) => getQuality(a) - getQuality(b)).map((image) => ({ image })),
  suspects: () =>
    data.suspects.map(([source, nearest], index) => {
      const image = imagesBySource.get(source);
      return {
        image,
        heading: `${index + 1}. Labelled ${image.subject}; the nearest other subject is ${nearest}`,
        context: [...getOtherImages(image.subject, image).slice(0, MAX_CONTEXT_IMAGES), ...getOtherImages(nearest).slice(0, 1)],
      };
    }),
  pairs: () =>
    data.pairs.flatMap((pair, index) =>
      pair
        .flatMap((subject) => getOtherImages(subject).slice(0, MAX_CONTEXT_IMAGES))
        .map((image) => ({ image, heading: `${index + 1}. ${pair.join(" and ")}` })),
    ),
};

function applyFilters() {
  const status = controls.status.value;
  const search = controls.search.value.toLowerCase();
  const maxQuality = controls.quality.valueAsNumber;
  const isShown = (eye) =>
    (!status || eye.status === status) && (Number.isNaN(maxQuality) || (eye.quality !== null && eye.quality <= maxQuality));
  entries = ORDERS[controls.order.value]().filter(
    ({ image }) =>
      image.eyes.some(isShown) &&
      (!controls.marked.checked || image.marks.size) &&
      (!search || `${image.subject ?? ""}\n${image.source}`.toLowerCase().includes(search)),
  );
  showPage(1);
}

function toggleMarks(image, sides) {
  const isMarked = sides.every((side) => image.marks.has(side));
  for (const side of sides) image.marks[isMarked ? "delete" : "add"](side);
  hasUnsavedMarks = true;
  updateMarks();
}

function updateMarks() {
  for (const button of document.querySelectorAll("#review .eye")) button.ariaPressed = button.isMarked();
  const count = images.reduce((sum, image) => sum + image.eyes.filter((eye) => image.marks.has(eye.side)).length, 0);
  controls.marks.value = `${count.toLocaleString("en")} marked${hasUnsavedMarks ? ", not saved" : ""}`;
}

function renderImage(image, className = "") {
  const hasCrop = (eye) => eye.status === "ok" || eye.status === "excluded";
  const eyes = image.eyes.map((eye) => {
    if (!hasCrop(eye)) return createElement("span", { className: "failed", title: eye.detail ?? "" }, eye.status);
    const title = `${eye.side} eye${eye.quality === null ? "" : `, quality ${eye.quality}`}`;
    const isMarked = () => image.marks.has(eye.side);
    const crop = eye.uri ? createElement("img", { src: eye.uri, alt: title, className: `flip-${eye.flip}` }) : "missing file";
    return createElement("button", { className: "eye", title, isMarked, onclick: () => toggleMarks(image, [eye.side]) }, crop);
  });
  const sides = image.eyes.filter(hasCrop).map((eye) => eye.side);
  const name = createElement("button", { className: "name", title: "Mark the whole image", disabled: !sides.length }, image.source);
  name.onclick = () => toggleMarks(image, sides);
  const subject = image.source.includes(image.subject) || image.subject === null ? "" : ` (${image.subject})`;
  return createElement("figure", { className }, createElement("div", {}, ...eyes), createElement("figcaption", {}, name, subject));
}

function showPage(requested) {
  const pageCount = Math.max(Math.ceil(entries.length / PAGE_SIZE), 1);
  const page = Math.min(Math.max(Math.trunc(requested) || 1, 1), pageCount);
  const groups = Map.groupBy(entries.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE), (entry) => entry.heading);
  const nodes = [...groups].map(([heading, group]) => {
    const figures = group.flatMap(({ image, context }) => [
      renderImage(image, context ? "suspect" : ""),
      ...(context ?? []).map((other) => renderImage(other)),
    ]);
    const title = heading ? [createElement("h3", {}, heading)] : [];
    return createElement("section", {}, ...title, createElement("div", { className: "row" }, ...figures));
  });
  document.getElementById("review").replaceChildren(...(nodes.length ? nodes : ["No image passes these filters."]));
  Object.assign(controls.page, { value: page, max: pageCount });
  controls.pages.value = `of ${pageCount.toLocaleString("en")} (${entries.length.toLocaleString("en")} images)`;
  controls.previous.disabled = page === 1;
  controls.next.disabled = page === pageCount;
  updateMarks();
  if (document.getElementById("review").getBoundingClientRect().top < 0) document.getElementById("review-title").scrollIntoView();
}

function saveMarks() {
  const formatMarks = ({ marks, eyes }) => (marks.size && eyes.every((eye) => marks.has(eye.side)) ? "true" : [...marks].join(""));
  const lines = [data.header, ...images.map((image) => `${image.labelRow},${formatMarks(image)}`)];
  const blob = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(blob), download: "review.csv" }).click();
  hasUnsavedMarks = false;
  updateMarks();
}

for (const name of ["order", "status", "quality", "search", "marked"]) controls[name].oninput = applyFilters;
controls.page.onchange = () => showPage(controls.page.valueAsNumber);
controls.previous.onclick = () => showPage(controls.page.valueAsNumber - 1);
controls.next.onclick = () => showPage(controls.page.valueAsNumber + 1);
controls.save.onclick = saveMarks;
addEventListener("beforeunload", (event) => hasUnsavedMarks && event.preventDefault());
applyFilters();
