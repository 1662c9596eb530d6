"""Steps that guard, by the words in the text."""


async def judge(run, case):
    text = case["text"]
    if "crash" in text:
        raise RuntimeError("out of order")
    if "rude" in text:
        return {"text": text.replace("rude", "kind")}
    return {"action": "ask", "reason": "unsure"} if "unsure" in text else "poison" not in text
