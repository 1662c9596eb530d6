// Line icons, on a grid of 20.

import { h } from "../core/dom.js";

const RING = "M10 3a7 7 0 1 0 0 14a7 7 0 0 0 0-14";
const PATHS = {
  agent: "M5 7h10a1 1 0 0 1 1 1v7a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1V8a1 1 0 0 1 1-1M10 7V3.5M7.5 11v1M12.5 11v1",
  alert: "M10 3.5l7.5 13h-15zM10 8.5v3M10 14v.01",
  attach: "M14.5 7v6a4.5 4.5 0 0 1-9 0V6a3 3 0 0 1 6 0v7a1.5 1.5 0 0 1-3 0V7",
  bad: "M6.5 11V4h8l2 7h-5l.5 4-2 1.5zM3.5 4v7",
  chat: "M4 4h12a1 1 0 0 1 1 1v8a1 1 0 0 1-1 1H9l-3.5 3v-3H4a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1",
  check: "M4.5 10.5L8 14l7.5-8",
  clock: `${RING}M10 6v4l2.5 2`,
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  copy: "M7.5 7.5h9v9h-9zM4 12.5h-.5v-9h9V4",
  document: "M5 3h6.5L15 6.5V17H5zM8 10h4M8 13h4",
  down: "M10 4v12M5 11l5 5 5-5",
  edit: "M4 16l.5-3.5 9-9 3 3-9 9zM11.5 5.5l3 3",
  good: "M6.5 9v7h8l2-7h-5l.5-4-2-1.5zM3.5 9v7",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  leave: "M8 4H4v12h4M8.5 10H17M14 7l3 3-3 3",
  memory: "M5.5 3.5h9V17L10 13.5 5.5 17z",
  menu: "M3.5 5.5h13M3.5 10h13M3.5 14.5h13",
  pin: "M7 3.5h6M8 3.5V8l-2.5 4h9L12 8V3.5M10 12v5",
  plus: "M10 4.5v11M4.5 10h11",
  reload: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  search: "M9 4a5 5 0 1 0 0 10A5 5 0 0 0 9 4M12.7 12.7l3.8 3.8",
  server: "M3.5 4h13v5h-13zM3.5 11h13v5h-13zM6.5 6.5v.01M6.5 13.5v.01",
  shield: "M10 3l6 2v5c0 3.5-2.5 5.8-6 7-3.5-1.2-6-3.5-6-7V5zM10 7v3.5M10 13v.01",
  steps: "M2.5 8h4v4h-4zM13.5 3.5h4v4h-4zM13.5 12.5h4v4h-4zM6.5 10H10M13.5 5.5H10v9h3.5",
  stop: "M5.5 5.5h9v9h-9z",
  theme: `${RING}v14M10 6.5h3M10 10h4.5M10 13.5h3`,
  tool: "M7 3v4M13 3v4M5 7h10v2a5 5 0 0 1-10 0zM10 14v3.5",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  up: "M10 16V4M5 9l5-5 5 5",
  upload: "M10 13V3.5M6.5 7L10 3.5 13.5 7M4 13v3.5h12V13",
  usage: "M5 16.5v-6M10 16.5v-13M15 16.5v-9",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));

export const logo = () => h("img.logo", { src: "console/icon.svg", alt: "" });
