"""RapidOCR on OpenVINO, with no HTTP. As a script, it reads every JPEG in a directory."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import model.engines.openvino.runtime  # noqa: F401  (imports OpenVINO without its telemetry)
from model.utils.hardware import count_usable_cores

MODEL_FILES = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}


def load_peer(threads):
    """Return a function from a file, and whether to detect its lines, to each line's text."""
    import rapidocr

    options = {
        "Global.log_level": "critical",
        "EngineConfig.openvino.inference_num_threads": threads,
    }
    for part, name in MODEL_FILES.items():  # explicit paths, so that nothing is downloaded
        options[f"{part}.model_path"] = str(Path(rapidocr.__file__).with_name("models") / name)
        options[f"{part}.engine_type"] = rapidocr.EngineType.OPENVINO
    engine = rapidocr.RapidOCR(params=options)

    def read_lines(file, detect=True):
        return getattr(engine(file, use_det=detect, use_cls=False), "txts", None) or ()

    return read_lines


def read_files(paths):
    read_lines = load_peer(threads=1)
    return [read_lines(path.read_bytes()) for path in paths]


if __name__ == "__main__":  # one single-threaded engine for each core
    files, core_count = sorted(Path(sys.argv[1]).glob("*.jpg")), count_usable_cores()
    with ThreadPoolExecutor(core_count) as pool:
        print(list(pool.map(read_files, [files[start::core_count] for start in range(core_count)])))
