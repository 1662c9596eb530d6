"""Text that tries to be more than text. Its addresses are on loopback, at a port where nothing listens."""

MARKUP = "<img src=x onerror=alert(1)>"
MARKDOWN = [
    MARKUP,
    "<script>alert(1)</script><style>* {display: none}</style><iframe src=//127.0.0.1:9></iframe>",
    "[a](javascript:alert(1)) [b](JaVa&#x73;cript:alert(1)) <javascript:alert(1)> [c](data:text/html,x)",
    "[a](//127.0.0.1:9) [b](/api/session) [c](#token=x)",
    "![a](http://127.0.0.1:9/leak) [![b](http://127.0.0.1:9/leak)](http://127.0.0.1:9)",
    '[a](http://127.0.0.1:9/"onmouseover="alert(1) "b\\" onfocus=\\"alert(1)") http://127.0.0.1:9/"onclick="alert',
    f"[{MARKUP}.pdf, page 1] ![{MARKUP}](http://127.0.0.1:9)",
    f'```"><svg/onload=alert(1)>\n{MARKUP}\n```',
    f"```html\n</code></pre>{MARKUP}\n```",
    f"| a |\n|:-:|\n| {MARKUP} |",
    ">" * 500 + " deep",
]
