// Makes a form's fields from a JSON Schema.

import { h } from "../core/dom.js";
import { parse, pretty } from "../core/json.js";
import { Problem } from "../core/notices.js";
import { field, select } from "./controls.js";
import { visible } from "./values.js";

const INPUT_TYPES = { email: "email", uri: "url", date: "date" };

/** Pairs of a value and its label, if the schema lists its values. */
function choicesOf(schema) {
  const titled = schema.oneOf ?? schema.anyOf;
  if (titled?.every((choice) => choice.const !== undefined)) {
    return titled.map((choice) => [choice.const, String(choice.title ?? choice.const)]);
  }
  return schema.enum?.map((value, n) => [value, String(schema.enumNames?.[n] ?? value)]);
}

// Each of these gives an element, and a function that reads its value.

function checkbox(label, checked, hint) {
  const box = h("input", { type: "checkbox", checked });
  return [h("label.check", box, h("span", label, hint && h("small", hint))), () => box.checked];
}

function someOf(choices, label, schema, hint) {
  const boxes = choices.map(([value, title]) => checkbox(title, [schema.default].flat().includes(value)));
  const element = h("fieldset.field", h("legend", label), boxes.map(([box]) => box), hint && h("small", hint));
  return [element, () => choices.filter((_, n) => boxes[n][1]()).map(([value]) => value)];
}

function oneOf(choices, schema) {
  const preset = choices.findIndex(([value]) => value === schema.default);
  const menu = select({}, [["", "Choose…"], ...choices.map(([, title], n) => [n, title])], preset);
  return [menu, () => choices[menu.value]?.[0]];
}

function textInput({ format, minLength, maxLength, default: value }) {
  const input = h("input", { type: INPUT_TYPES[format] ?? "text", minlength: minLength, maxlength: maxLength, value });
  return [input, () => input.value || undefined];
}

function numberInput({ type, minimum, maximum, default: value }) {
  const input = h("input", { type: "number", step: type === "integer" ? 1 : "any", min: minimum, max: maximum, value });
  // Read as JSON where it is JSON, so that a long integer keeps its digits.
  const read = () => (/^-?[1-9]\d*$/.test(input.value) ? parse(input.value) : input.valueAsNumber);
  return [input, () => (input.value ? read() : undefined)];
}

export function jsonInput(value) {
  const area = h("textarea.mono", { placeholder: "JSON", spellcheck: "false" }, value !== undefined && pretty(value));
  function read() {
    try {
      return area.value.trim() ? parse(area.value) : undefined;
    } catch (error) {
      throw new Problem(`That is not valid JSON. ${error.message}`);
    }
  }
  return [area, read];
}

function single(schema) {
  const choices = choicesOf(schema);
  if (choices) return oneOf(choices, schema);
  if (schema.type === "string") return textInput(schema);
  return ["number", "integer"].includes(schema.type) ? numberInput(schema) : jsonInput(schema.default);
}

function property(name, schema, required) {
  const label = visible(String(schema.title ?? name));
  const hint = schema.description && visible(String(schema.description));
  if (schema.type === "boolean") return checkbox(label, schema.default === true, hint);
  const choices = schema.items && choicesOf(schema.items);
  if (choices) return someOf(choices, label, schema, hint);
  const [control, read] = single(schema);
  control.required = required;
  return [field([label, !required && h("span.muted", " (optional)")], control, hint), read];
}

/** Gives the fields, and a function that reads the answer. */
export function schemaFields(schema) {
  const made = Object.entries(schema?.properties ?? {}).map(([name, about]) => [
    name,
    ...property(name, about, schema.required?.includes(name) ?? false),
  ]);
  return [made.map(([, element]) => element), () => Object.fromEntries(made.map(([name, , read]) => [name, read()]))];
}
