"""A program in the shape that the README shows."""

from batchjobs import BatchProcessActor, Interval, ScheduledJobsStarter


class Greet(BatchProcessActor[str]):
    schedule = Interval("1 day")

    def fetch_all_batches(self):
        return ["world"]

    def process_batch(self, batch):
        print("hello", batch, flush=True)


if __name__ == "__main__":
    ScheduledJobsStarter.init("test", [Greet]).wait()
