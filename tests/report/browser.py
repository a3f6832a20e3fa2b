"""Open report pages in offline headless Chromium, or parse them without a browser."""

import base64
import json
import zlib

import lxml.html

# Chromium otherwise renders a hidden address bar popup for each context, at 1.5 s of CPU time.
# The flag replaces Playwright's own, so it repeats the features that would use the network.
_DISABLED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    "MediaRouter,DialMediaRouteProvider,OptimizationHints,Translate,PaintHolding"
)
CHROMIUM_FLAGS = [
    f"--disable-features={_DISABLED_FEATURES}",
    "--disable-software-rasterizer",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
MARKUP_NAMES = ["=1+2", "<b>bold</b>", "</script><i>", "a&amp;b", "%{x} {{7}}", '<a href="x">y']


class BrowserTab:
    def __init__(self, browser, directory):
        self.directory, self.errors, self.requests = directory, [], []
        self.context = browser.new_context(offline=True, viewport={"width": 1366, "height": 768})
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._record_console_error)
        self.page.on("request", self._record_request)

    def _record_console_error(self, message):
        # The marker script of a revision does not exist until that revision is superseded.
        if message.type == "error" and "/assets/superseded/" not in message.location["url"]:
            self.errors.append(message.text)

    def _record_request(self, request):
        if not request.url.startswith((self.directory.as_uri(), "blob:", "data:")):
            self.requests.append(request.url)

    def open(self, content):
        (self.directory / "page.html").write_bytes(content)
        return self.open_file(self.directory / "page.html")

    def open_file(self, path, fragment=""):
        self.page.goto(path.as_uri() + fragment)
        self.page.wait_for_selector("body.ready")
        return self.page

    def count_marks(self, within="#page"):
        """Return the number of drawn elements in each plot, by title, as prepared for printing."""
        return dict(
            self.page.evaluate(
                """(within) => {
                    dispatchEvent(new Event("beforeprint"));
                    return [...document.querySelectorAll(`${within} .plot`)].map((plot) => [
                        plot.ariaLabel,
                        plot.querySelectorAll(".plot .point, .js-line, .hm image, .box").length,
                    ]);
                }""",
                within,
            )
        )


class ParsedPage:
    """A page's static HTML, and the figure data that its script would draw."""

    def __init__(self, content, figures=None):
        self.root = lxml.html.fromstring(content)
        self.main = self.root.get_element_by_id("page", self.root)
        self.text = " ".join(" ".join(self.main.itertext()).split())
        titles = self.main.xpath(".//div[@class='plot']/@aria-label")
        figures = self._unpack_json("figures") if figures is None else figures
        self.choices = dict(zip(titles, figures, strict=True))
        self.figures = {title: choices[0] for title, choices in self.choices.items()}

    def get_table_rows(self, heading):
        """Return the first table with the column `heading`, as one dictionary per row."""
        table = self.main.xpath(".//table[thead/tr/th[.=$heading]]", heading=heading)[0]
        headings = [th.text_content() for th in table.iter("th")]
        return [
            {
                h: " ".join(" ".join(td.itertext()).split())
                for h, td in zip(headings, tr, strict=True)
            }
            for tr in table.xpath("tbody/tr")
        ]

    def get_sample_page(self, name):
        (link,) = self.main.xpath("(.//a[.=$name])[1]/@href", name=name)
        html, figures, _ = self._unpack_json("subpages")[int(link.removeprefix("#sample-"))]
        return ParsedPage(f"<main>{html}</main>", figures)

    def _unpack_json(self, name):
        return json.loads(zlib.decompress(base64.b64decode(self.root.get_element_by_id(name).text)))
