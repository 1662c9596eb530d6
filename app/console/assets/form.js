// Makes a form from a JSON Schema.

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function choicesOf(field) {
  const titled = field.oneOf ?? field.anyOf;
  if (titled?.every((choice) => "const" in choice)) return titled.map((choice) => [choice.const, choice.title ?? choice.const]);
  return field.enum?.map((value, n) => [value, field.enumNames?.[n] ?? value]);
}

// Gives the control, and a function that reads its value.
function control(field) {
  const choices = choicesOf(field.items ?? field);
  if (choices) {
    const select = make("select", { multiple: field.type === "array" });
    const preset = [field.default].flat();
    if (!select.multiple) select.add(new Option("", ""));
    choices.forEach(([value, title], n) => select.add(new Option(title, n, false, preset.includes(value))));
    const chosen = () => [...select.selectedOptions].filter((option) => option.value).map((option) => choices[option.value][0]);
    return [select, () => (select.multiple ? chosen() : chosen()[0])];
  }
  if (field.type === "boolean") {
    const box = make("input", { type: "checkbox", checked: field.default === true });
    return [box, () => box.checked];
  }
  if (["string", "number", "integer"].includes(field.type)) {
    const text = field.type === "string";
    const input = make("input", { type: text ? "text" : "number", step: "any", value: field.default ?? "" });
    return [input, () => (input.value === "" ? undefined : text ? input.value : Number(input.value))];
  }
  const area = make("textarea", { placeholder: "JSON" });
  return [area, () => (area.value.trim() ? JSON.parse(area.value) : undefined)];
}

// Fills the container, and gives a function that reads the answer.
export function renderForm(container, schema) {
  const readers = [];
  container.replaceChildren();
  for (const [name, field] of Object.entries(schema?.properties ?? {})) {
    const [element, read] = control(field);
    element.required = field.type !== "boolean" && (schema.required ?? []).includes(name);
    const label = make("label", { textContent: `${[field.title ?? name, field.description].filter(Boolean).join(": ")} ` });
    label.append(element);
    container.append(label);
    readers.push([name, read]);
  }
  return () => Object.fromEntries(readers.map(([name, read]) => [name, read()]));
}
