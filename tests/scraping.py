"""A /metrics page as Prometheus' own parser reads it."""

from prometheus_client.parser import text_string_to_metric_families


class Page:
    def __init__(self, text):
        self.families = {family.name: family for family in text_string_to_metric_families(text)}
        self.samples = [sample for family in self.families.values() for sample in family.samples]

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def sum(self, name, **labels):
        samples = self.select(name, **labels)
        assert samples, f"the page has no {name} with {labels}"
        return sum(sample.value for sample in samples)

    def by(self, label, name, **labels):
        return {s.labels[label]: s.value for s in self.select(name, **labels)}


async def scrape(client, query=""):
    with client.pool.submit(client.prepare("GET", f"/metrics{query}")) as stream:
        await stream.response()
        assert (stream.status, stream.header(b"content-type")[:25]) == (200, "text/plain; version=0.0.4")
        return Page((await stream.read_all()).decode())
