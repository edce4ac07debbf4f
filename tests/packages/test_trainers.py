"""setfit, `Trainer`, trl and sentence-transformers under `install()`, and a job under torchrun."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
import sentence_transformers as st
import setfit
import transformers
import trl
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from tiny_models import CHATS, PAIRS, TEXTS, TRAINING, decoder, encoder, trained, word_tokenizer

REVIEWS = {"text": TEXTS, "label": [0, 1] * 8}


@pytest.fixture
def loaded(parquet):
    """A function that loads columns as a program would, from a file."""
    paths = {}

    def load(columns, streaming=False):
        if (key := repr(columns)) not in paths:
            paths[key] = parquet(columns, f"{len(paths)}.parquet")
        return datasets.load_dataset("parquet", data_files=paths[key], split="train", streaming=streaming)

    return load


@pytest.fixture
def saved_encoder(tmp_path):
    encoder(transformers.BertModel).save_pretrained(tmp_path / "model")
    word_tokenizer().save_pretrained(tmp_path / "model")
    return lambda: st.SentenceTransformer(str(tmp_path / "model"), device="cpu", local_files_only=True)


def test_setfit_samples(unchanged, loaded):
    def program(folder):
        rows = loaded(REVIEWS).cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
        few = setfit.sample_dataset(rows, num_samples=3)
        splits = setfit.data.create_fewshot_splits(rows, [2])
        templated = setfit.get_templated_dataset(few, candidate_labels=["bad", "good"], sample_size=1)
        return [few, splits, templated], few

    assert len(unchanged(program)[0]) == 6


def test_setfit_trains(unchanged, loaded, saved_encoder):
    from sklearn.linear_model import LogisticRegression

    def program(folder):
        rows = setfit.sample_dataset(loaded(REVIEWS).rename_column("text", "review"), num_samples=3)
        model = setfit.SetFitModel(saved_encoder(), LogisticRegression())
        arguments = setfit.TrainingArguments(str(folder), batch_size=2, max_steps=2, report_to="none")
        setfit.Trainer(model, arguments, rows, column_mapping={"review": "text", "label": "label"}).train()
        return [model.predict_proba(TEXTS).tolist(), model.model_card_data.train_set_metrics_list], rows

    unchanged(program)


def test_trainer(unchanged, loaded, streaming):
    def program(folder):
        tokenizer, model = word_tokenizer(), encoder(transformers.BertForSequenceClassification)
        rows = loaded(REVIEWS, streaming).map(lambda batch: tokenizer(batch["text"]), batched=True)
        arguments = transformers.TrainingArguments(folder, **TRAINING)
        trainer = transformers.Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
        answer = [trained(trainer), trainer.evaluate(rows)["eval_loss"], sorted(next(iter(rows)))]
        trainer.create_model_card()
        return answer, rows

    assert "text" in unchanged(program)[2]


@pytest.mark.parametrize(
    ("columns", "more"),
    [({"text": TEXTS}, {}), ({"text": TEXTS}, {"packing": True, "max_length": 8}), ({"messages": CHATS}, {})],
    ids=["plain", "packed", "conversational"],
)
def test_sft(unchanged, loaded, streaming, columns, more):
    def program(folder):
        arguments, rows = trl.SFTConfig(folder, **TRAINING, **more), loaded(columns, streaming)
        trainer = trl.SFTTrainer(decoder(), arguments, None, rows, processing_class=word_tokenizer())
        return trained(trainer), trainer.train_dataset

    unchanged(program)


@pytest.mark.parametrize(("streaming", "precompute"), [(False, False), (True, False), (False, True)])
def test_dpo(unchanged, loaded, streaming, precompute):
    def program(folder):
        arguments = trl.DPOConfig(folder, **TRAINING, precompute_ref_log_probs=precompute)
        given = {"args": arguments, "train_dataset": loaded(PAIRS, streaming), "processing_class": word_tokenizer()}
        trainer = trl.DPOTrainer(decoder(), decoder(), **given)
        return trained(trainer), trainer.train_dataset

    unchanged(program)


def test_sentence_transformers(unchanged, loaded, saved_encoder):
    def program(folder):
        model, rows = saved_encoder(), loaded({"anchor": TEXTS, "positive": TEXTS[::-1]})
        splits = datasets.DatasetDict(one=rows, other=rows.shuffle(seed=0))
        arguments = st.SentenceTransformerTrainingArguments(folder, **TRAINING)
        loss = trained(
            st.SentenceTransformerTrainer(model, arguments, splits, loss=MultipleNegativesRankingLoss(model))
        )
        model.save(str(folder / "trained"))
        return loss, rows

    unchanged(program)


RANK = """
import json, pathlib

import torch
import torch.distributed as dist
from datasets import load_dataset
from datasets.distributed import split_dataset_by_node

dist.init_process_group("gloo")
rank, seen = dist.get_rank(), {}
for streaming in (False, True):
    rows = load_dataset("parquet", data_files="*.parquet", split="train", streaming=streaming)
    rows = split_dataset_by_node(rows.map(lambda row: {"twice": 2 * row["id"]}), rank, 2).with_format("torch")
    seen[str(streaming)] = [batch["twice"].tolist() for batch in torch.utils.data.DataLoader(rows, 4)]
dist.all_gather_object(ranks := [None, None], [type(rows).__module__.partition(".")[0], seen])
if rank == 0:
    pathlib.Path("seen.json").write_text(json.dumps(ranks))
dist.destroy_process_group()
"""


def test_a_job_under_torchrun(parquet, write, tmp_path):
    for shard in range(4):
        parquet({"id": range(6 * shard, 6 * shard + 6)}, f"{shard}.parquet")
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))

    def launch(*program):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--local-addr=127.0.0.1"]
        command += ["--master-addr=127.0.0.1", f"--master-port={port}", *program]
        subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"GLOO_SOCKET_IFNAME": loopback}, timeout=240, check=True
        )
        return json.loads((tmp_path / "seen.json").read_text())

    expected = launch(script := write("rank.py", RANK))
    assert [library for library, _ in expected] == ["datasets"] * 2
    assert launch("-m", "lazyset", "run", script) == [["lazyset", seen] for _, seen in expected]
