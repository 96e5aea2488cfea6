import { el, icon } from "./dom.js";
import { themeButton } from "./theme.js";

export function masthead(...children) {
  return el("header.masthead", {}, el("span.brand", {}, icon("logo"), "trodden"), children, themeButton());
}
