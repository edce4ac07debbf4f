"""evaluate and lm_eval under `install()`."""

import json

import datasets
import evaluate
import lm_eval
import pytest
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tiny_models import TEXTS, decoder, word_tokenizer

METRIC = """
import datasets
import evaluate


class Agreement(evaluate.Metric):
    def _info(self):
        kinds = datasets.Value("int32"), datasets.Sequence(datasets.Value("string"))
        features = [datasets.Features(predictions=kind, references=kind) for kind in kinds]
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references):
        return {"agreement": sum(a == b for a, b in zip(predictions, references)) / len(references)}
"""


@pytest.fixture
def metric(write):
    path = write("agreement/agreement.py", METRIC)
    return lambda **options: evaluate.load(path, **options)


@pytest.mark.parametrize("keep_in_memory", [False, True])
def test_a_metric_from_a_local_file(unchanged, metric, jsonl, keep_in_memory):
    path = jsonl("rows.jsonl", [{"label": n % 2, "guess": n % 3, "tags": ["a"] * (n % 3 + 1)} for n in range(12)])

    def program(folder):
        rows = datasets.load_dataset("json", data_files=path, split="train")
        whole, batched, tags = (metric(keep_in_memory=keep_in_memory, experiment_id=name) for name in "abc")
        for batch in rows.with_format("torch").iter(5):
            batched.add_batch(predictions=batch["guess"], references=batch["label"])
        return [
            whole.compute(predictions=rows["guess"], references=rows["label"]),
            batched.compute(),
            tags.compute(predictions=rows["tags"], references=[["a"]] * 12),
        ], rows

    assert unchanged(program) == [{"agreement": 1 / 3}] * 3


@pytest.mark.parametrize("numbered", [True, False], ids=["class labels", "strings"])
def test_the_token_evaluator_prepares_its_data(unchanged, numbered):
    def program(folder):
        tag = datasets.ClassLabel(names=["O", "B-LOC"]) if numbered else datasets.Value("string")
        features = datasets.Features(tokens=datasets.Sequence(datasets.Value("string")), tags=datasets.Sequence(tag))
        columns = {"tokens": [["in", "Oslo"], ["here"]], "tags": [["O", "B-LOC"], ["O"]]}
        rows = datasets.Dataset.from_dict(columns, features)
        given, texts = evaluate.evaluator("token-classification").prepare_data(rows, "tokens", "tags", " ")
        return [list(given["references"]), list(texts)], rows

    assert unchanged(program) == [[["O", "B-LOC"], ["O"]], ["in Oslo", "here"]]


def test_the_text_evaluator_loads_and_prepares_a_folder(unchanged, jsonl, tmp_path):
    jsonl("reviews/test.jsonl", [{"text": text, "label": n % 2} for n, text in enumerate(TEXTS)])

    def program(folder):
        evaluator = evaluate.evaluator("text-classification")
        rows = evaluator.load_data(str(tmp_path / "reviews"))
        given, texts = evaluator.prepare_data(rows, "text", None, "label")
        return [list(given["references"]), [pair["text"] for pair in texts]], rows

    assert unchanged(program) == [[0, 1] * 8, TEXTS]


TASK = """
task: opinions
dataset_path: json
dataset_kwargs: {data_files: FILES}
training_split: train
test_split: test
fewshot_split: train
process_docs: !function steps.prepare
output_type: multiple_choice
doc_to_text: text
doc_to_choice: choices
doc_to_target: label
metric_list: [{metric: acc}]
"""
STEPS = """
def prepare(rows):
    return rows.filter(lambda row: row["id"] % 5).map(lambda row: {"choices": ["bad", "very good"]})
"""


def test_lm_eval_scores_a_local_task(unchanged, jsonl, write, tmp_path):
    rows = [{"id": n, "text": text, "label": n % 2} for n, text in enumerate(TEXTS)]
    files = {"train": jsonl("train.jsonl", rows[:8]), "test": jsonl("test.jsonl", rows[8:])}
    write("tasks/opinions.yaml", TASK.replace("FILES", json.dumps(files)))
    write("tasks/steps.py", STEPS)

    def program(folder):
        manager = TaskManager(include_path=str(tmp_path / "tasks"), include_defaults=False)
        task = manager.load("opinions")["tasks"]["opinions"]
        model = HFLM(decoder(), tokenizer=word_tokenizer(), device="cpu", max_length=32)
        found = lm_eval.simple_evaluate(model, tasks=[task], task_manager=manager, num_fewshot=2, bootstrap_iters=0)
        samples = [[each[key] for key in ("doc", "arguments", "resps")] for each in found["samples"]["opinions"]]
        return {"scores": found["results"]["opinions"], "samples": samples}, task.eval_docs

    assert len(unchanged(program)["samples"]) == 6
