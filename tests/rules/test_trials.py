"""What real work under --deep has shown."""

import pytest
from pytest import param

from gpucompat.model.consumer import Trial
from tests.support.drivers import doubt, finding, machine_with, outcome
from tests.support.snapshots import consumer


def trial(ending, gpu=0, step="kernel", model="A100", subject="CUDA", detail=""):
    return Trial(subject=subject, step=step, outcome=ending, detail=detail, gpu=gpu, gpu_name=model)


def after(*trials):
    return machine_with(trials=trials)


@pytest.mark.parametrize(
    ("trials", "card", "work"),
    [
        param([], "silent", "silent", id="no trial"),
        param([trial("ok"), trial("ok", 1)], "silent", "silent", id="all pass"),
        param([trial("ok"), trial("failed", 1)], "error", "silent", id="one of two equals fails"),
        param([trial("ok"), trial("failed", 1), trial("failed", 2)], "error", "silent", id="two of three fail"),
        param([trial("failed"), trial("failed", 1)], "silent", "error", id="both fail"),
        param([trial("wrong"), trial("wrong", 1)], "silent", "error", id="both compute wrongly"),
        param([trial("ok", model="T4"), trial("failed", 1)], "silent", "error", id="another model passes"),
        param([trial("ok", step="context"), trial("failed", 1)], "silent", "error", id="another step passes"),
        param([trial("ok", subject="jax"), trial("failed", 1)], "silent", "error", id="another program passes"),
        param([trial("wrong")], "error", "silent", id="a lone card computes wrongly"),
        param([trial("wrong", step="cublas")], "silent", "error", id="a library computes wrongly"),
        param([trial("wrong", gpu=None)], "silent", "error", id="wrong on no particular card"),
        param([trial("failed")], "silent", "error", id="a lone card fails"),
        param([trial("ok"), trial("busy", 1)], "silent", "undecided", id="a busy card"),
        param([trial("skipped")], "silent", "undecided", id="a skipped step"),
        param([trial("busy"), trial("failed", 1)], "silent", "error", id="a failure beside a busy card"),
    ],
)
def test_the_card_or_the_work(trials, card, work):
    assert (outcome("card-fails", after(*trials)), outcome("work-fails", after(*trials))) == (card, work)


def test_a_card_that_fails_beside_its_equal():
    found = finding("card-fails", after(trial("ok"), trial("failed", 1, detail="error 719"), trial("hung", 2)))
    assert found.cause == "hardware"
    assert found.message.startswith("On GPU 1 and GPU 2 (A100, in CUDA's order), a small kernel fails, while the same")
    assert found.evidence == ("GPU 1, kernel: error 719", "GPU 2, kernel: hung")
    assert "reseat" in found.fix.text


def test_a_lone_card_is_compared_with_nothing():
    message = finding("card-fails", after(trial("ok", step="context"), trial("wrong"))).message
    assert message.endswith("a small kernel gives a wrong result. That points at the card.")


def test_one_bad_card_is_one_finding():
    of_torch = [trial("ok", subject="torch"), trial("failed", 1, subject="torch")]
    assert len(finding("card-fails", after(trial("ok"), trial("failed", 1), *of_torch)).folded) == 1


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (trial("failed", step="context"), "Creating a context fails on GPU 0."),
        (trial("hung", 1), "A small kernel hangs on GPU 1."),
        (trial("crashed", step="cublas"), "A cuBLAS multiplication crashes on GPU 0."),
        (trial("failed", step="cudnn"), "Creating a cuDNN handle fails on GPU 0."),
        (trial("failed", step="curand", subject="app"), "In app, cuRAND fails on GPU 0."),
        (trial("crashed", None, "import", subject="torch"), "In torch, the import crashes."),
        (
            trial("wrong", step="operation", subject="jax"),
            "In jax, a matrix multiplication gives a wrong result on GPU 0.",
        ),
        (trial("failed", None, "linking"), "Linking fails."),
    ],
    ids=lambda value: value.step if isinstance(value, Trial) else "",
)
def test_failed_work_names_its_step(failure, message):
    found = finding("work-fails", after(failure))
    assert (found.subject, found.message) == (failure.subject, message)


BY_HAND = "Run it by hand"


@pytest.mark.parametrize(
    ("step", "detail", "cause", "advice"),
    [
        param("kernel", "something odd", "driver-state", BY_HAND, id="an unknown message"),
        param("import", "something odd", "package-mismatch", BY_HAND, id="an unknown message of an import"),
        param("kernel", "no kernel image is available", "gpu-arch", "Install a build", id="a known message"),
        param("import", "no kernel image is available", "gpu-arch", "Install a build", id="a known one of an import"),
        param("kernel", "CUDA_ERROR_NO_DEVICE", "gpu-not-visible", BY_HAND, id="the likeliest candidate"),
        param("kernel", "CUDA_ERROR_ECC_UNCORRECTABLE", "hardware", "Reset the GPU", id="plainly the hardware"),
        param("kernel", "CUDA_ERROR_ILLEGAL_ADDRESS", "gpu-arch", BY_HAND, id="our program has no bug"),
        param("kernel", "CUDA_ERROR_OUT_OF_MEMORY", "driver-state", BY_HAND, id="our program needs little memory"),
        param("kernel", "torch.cuda.is_available() is False", "cpu-only-build", BY_HAND, id="a vague message"),
        param("import", "Segmentation fault (core dumped)", "package-mismatch", BY_HAND, id="a bare crash"),
    ],
)
def test_the_cause_is_that_of_the_error_message(step, detail, cause, advice):
    found = finding("work-fails", after(trial("failed", step=step, detail=detail)))
    assert (found.cause, found.quote) == (cause, detail)
    assert found.fix.text.startswith(advice)


@pytest.mark.parametrize(
    "lines",
    [
        param(["CUDA_ERROR_ECC_UNCORRECTABLE", "CUDA_ERROR_ILLEGAL_ADDRESS"], id="before an illegal address"),
        param(["CUDA_ERROR_ILLEGAL_ADDRESS", "CUDA_ERROR_ECC_UNCORRECTABLE"], id="after an illegal address"),
        param(["CUDA_ERROR_ECC_UNCORRECTABLE", "CUDA_ERROR_OUT_OF_MEMORY"], id="before a lack of memory"),
    ],
)
def test_an_ecc_error_among_other_messages_blames_the_hardware(lines):
    assert finding("work-fails", after(trial("failed", detail="\n".join(lines)))).cause == "hardware"


def test_a_long_error_is_quoted_on_one_line_and_cut():
    quote = finding("work-fails", after(trial("failed", detail="first\n  second " + "x" * 500))).quote
    assert quote.startswith("first second x")
    assert len(quote) == 400


def test_failed_work_follows_from_any_other_fault():
    snapshot = machine_with(consumer(cuda="13.0"), driver="535.104.05", trials=(trial("failed", subject="torch"),))
    assert outcome("work-fails", snapshot) == "under driver-too-old"


@pytest.mark.parametrize(
    ("waiting", "reason"),
    [
        param(trial("busy", 1, detail="out of memory\nand more"), "GPU 1 is busy or full: out of memory", id="busy"),
        param(trial("skipped", detail="x" * 300), "x" * 200, id="skipped"),
    ],
)
def test_work_that_did_not_run_says_why(waiting, reason):
    assert doubt("work-fails", after(waiting)) == reason
