"""What /metrics reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800, 7200)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"treefold_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"treefold_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"treefold_{name}", meaning, labels, buckets=SECONDS, registry=registry)

        self.accepted = counter("jobs_accepted", "Jobs accepted")
        self.ended = counter("jobs_ended", "Jobs that have ended", "status")
        self.reruns = counter("job_reruns", "Times that a job was started again after a fault")
        self.queued = gauge("jobs_queued", "Jobs that wait for their turn")
        self.running = gauge("jobs_running", "Jobs that run")
        self.queue_seconds = histogram("job_queue_seconds", "Time from acceptance to the start")
        self.job_seconds = histogram("job_duration_seconds", "Time from acceptance to the end")
        self.read_bytes = counter("read_bytes", "Input of the jobs that succeeded, as planned")
        self.upload_bytes = counter("upload_bytes", "Bytes uploaded")
        self.download_bytes = counter("download_bytes", "Bytes of outputs downloaded")
        self.storage = gauge("storage_bytes", "What each caller holds of its quota", "caller", "kind")
        self.quota = gauge("storage_quota_bytes", "The most that a caller may hold")
        self.workers = gauge("workers", "Workers that can run jobs")
        self.unfit_workers = gauge("workers_unfit", "Workers that cannot, as /v1/workers explains")
        self.threads = gauge("worker_threads", "Threads of the workers that can run jobs")
        self.requests = counter("http_requests", "Requests answered", "route", "status")
        self.request_seconds = histogram("http_request_seconds", "Time to a response's start", "route")
        for status in ("succeeded", "failed", "cancelled"):
            self.ended.labels(status)

    def text(self) -> bytes:
        return generate_latest(self._registry)
