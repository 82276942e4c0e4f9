"""Turn videos into features, with I3D or an image classifier."""

import argparse

import zoo
from zoo.cli.invocation import Result, add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", metavar="VIDEO", nargs="+", help="video files, or folders of them")
    parser.add_argument(
        "--model",
        required=True,
        action="append",
        help="an I3D checkpoint, or any image classifier that `predict` accepts; repeat the flag to concatenate "
        "several, such as RGB and flow",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        required=True,
        help="the folder for features/ and extraction.jsonl; run the same command again to resume",
    )
    parser.add_argument(
        "--fps", type=float, default=25, help="the frame rate that every video is sampled at (default: 25)"
    )
    parser.add_argument(
        "--stride", type=int, metavar="N", help="frames from one feature row to the next (default: 8 with I3D, else 5)"
    )
    parser.add_argument("--clip-frames", type=int, metavar="N", help="frames in each I3D clip (default: 16)")
    parser.add_argument(
        "--size", type=int, metavar="PIXELS", help="the side length of the centre crop (default: the model's own)"
    )
    parser.add_argument("--scores", action="store_true", help="write class probabilities instead of features")
    parser.add_argument("--device", default="auto", help="auto, cpu, gpu or gpu:N")
    parser.add_argument(
        "--workers", type=int, metavar="N", help="number of decoding processes; each decodes one video at a time"
    )
    parser.add_argument("--batch-size", type=int, metavar="N", help="clips or frames in each forward pass")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    return zoo.extract(
        args.videos,
        args.model,
        args.out,
        fps=args.fps,
        stride=args.stride,
        clip_frames=args.clip_frames,
        size=args.size,
        scores=args.scores,
        device=args.device,
        workers="auto" if args.workers is None else args.workers,
        batch_size=args.batch_size,
    )
