"""The report's style sheet."""

STYLE = """
:root { --ink: #1d2430; --soft: #5d6675; --line: #e2e5ea; --paper: #fff; --back: #f5f6f8; --blue: #1f6fd6 }
* { box-sizing: border-box }
body { margin: 0; background: var(--back); color: var(--ink); font: 14px/1.5 system-ui, "Segoe UI", "Noto Sans",
  "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif }
main { max-width: 1200px; margin: auto; padding: 28px 16px 48px }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 0 0 10px; font-size: 18px }
h3 { margin: 18px 0 6px; font-size: 14px }
a { color: var(--blue); text-decoration: none }
nav { display: flex; flex-wrap: wrap; gap: 4px 18px; margin-top: 16px }
section, .tile { background: var(--paper); border: 1px solid var(--line); border-radius: 10px }
section { margin-top: 16px; padding: 18px 20px }
figure { margin: 0; min-width: 0 }
small, .note, dt, th, footer { color: var(--soft); font-weight: 400 }
footer { margin-top: 16px; font-size: 12px }
.note { margin: 4px 0 10px }
.status { margin-left: 12px; padding: 3px 11px; border-radius: 99px; font-size: 13px; vertical-align: middle;
  white-space: nowrap; background: #fdf0d2; color: #7a5200 }
.status.finished { background: #dcf3e6; color: #14653c }
.status.diverged { background: #fbe0e0; color: #a02020 }
.cause { margin: 12px 0; padding: 10px 14px; border-left: 4px solid #d9a21b; background: var(--paper);
  overflow-wrap: anywhere }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 12px; margin-top: 14px }
.tile { padding: 12px 16px; overflow-wrap: anywhere }
.tile b { display: block; font-size: 24px; line-height: 1.3 }
.tile:first-child b { color: var(--blue) }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(300px, 100%), 1fr)); gap: 18px 24px }
.chart figcaption { font-weight: 600 }
.chart text { font-size: 11px; fill: var(--soft) }
.chart line { stroke: var(--line) }
.chart polyline { fill: none }
polyline { stroke-width: 1.5; stroke-linejoin: round }
svg { display: block; width: 100% }
.legend { display: flex; flex-wrap: wrap; gap: 0 12px; margin-top: 4px; font-size: 12px }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 4px; border-radius: 2px }
.scores { display: flex; flex-wrap: wrap; gap: 8px 26px }
.scores b { display: block; font-size: 16px }
.row { display: flex; flex-wrap: wrap; gap: 16px 48px; align-items: flex-start }
.scroll { max-width: 100%; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 20px 4px 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
td { overflow-wrap: break-word; max-width: 560px }
th:last-child, td:last-child { padding-right: 0 }
.n { text-align: right; white-space: nowrap }
.bar { display: inline-block; width: 220px; height: 9px; border-radius: 5px; background: #e9edf3; overflow: hidden }
.bar i { display: block; height: 100%; background: var(--blue) }
.matrix th, .matrix td { padding: 0; border: 0; font-size: 12px; vertical-align: middle; white-space: nowrap }
.matrix tbody td { width: 32px; min-width: 32px; height: 28px; border: 1px solid #eef0f3; text-align: center }
.matrix th { color: var(--ink) }
.matrix tbody th { padding-right: 8px; text-align: right }
.matrix thead th, .matrix thead td { padding-bottom: 6px; vertical-align: bottom; text-align: center }
.matrix thead span { display: inline-block; writing-mode: vertical-rl }
.matrix thead td, .matrix tbody .total { padding-left: 10px; border: 0; color: var(--soft); text-align: right }
.matrix thead td:first-child { padding: 0 8px 6px 0 }
.map { width: 502px; max-width: 100% }
.map img { width: 100%; border: 1px solid var(--line); image-rendering: pixelated }
.cards { display: grid; gap: 14px; grid-template-columns: repeat(auto-fill, minmax(min(var(--least), 100%), 1fr)) }
.four { --least: 230px } .two { --least: 440px } .one { --least: 100% }
.card { padding: 10px 12px; border: 1px solid var(--line); border-radius: 8px; break-inside: avoid }
.card figcaption { margin-bottom: 4px; color: var(--soft); font-size: 12px; overflow: hidden;
  text-overflow: ellipsis; white-space: nowrap }
.card dl { margin-bottom: 0; gap: 1px 10px; font-size: 13px }
.pictures { display: flex; gap: 8px }
.pictures div { min-width: 0 }
.pictures text { fill: var(--ink); stroke: #fff; stroke-width: 3; stroke-linejoin: round; paint-order: stroke }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: 3px 20px; margin: 6px 0 14px }
dd { margin: 0; min-width: 0; overflow-wrap: anywhere; white-space: pre-line }
td, dd, figcaption, .legend span { unicode-bidi: isolate }
pre { margin: 4px 0 12px; padding: 10px 12px; border-radius: 6px; background: var(--back); white-space: pre-wrap;
  overflow-wrap: anywhere; font: 13px/1.5 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
pre.command { user-select: all }
details { margin-top: 10px } summary { color: var(--blue); cursor: pointer }
ul { margin: 6px 0 12px; padding-left: 20px; overflow-wrap: anywhere }
@media print { body { background: none } nav { display: none } * { print-color-adjust: exact } }
"""
