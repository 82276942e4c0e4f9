# What the first release offered. Add to it, and never take from it. `=` marks an optional argument, `*` a keyword.
names:
- zoo:Diverged
- zoo:InputError
- zoo:RankLost
- zoo:Run
- zoo:Run.config
- zoo:Run.evaluate(self, data=, split=, out=)
- zoo:Run.export(self, out, format=, *data=, *inputs=)
- zoo:Run.history
- zoo:Run.metrics
- zoo:Run.model
- zoo:Run.plot(self, path=)
- zoo:Run.predict(self, *out=, *keep_going=)
- zoo:Run.summary
- zoo:Run.task
- zoo:average(run, last=, out=, *quiet=)
- zoo:benchmark(config=, data=, overrides=, *suite=, *only=, *out=, *quiet=)
- zoo:check(config, data=, overrides=, *quiet=)
- zoo:compare_benchmarks(old, new, tolerance=)
- zoo:estimate(config, data=, overrides=, *memory=, *device=, *verify=)
- zoo:export(run, out, format=, overrides=, *data=, *inputs=, *checkpoint=, *quiet=)
- zoo:load(run, overrides=, *checkpoint=, *quiet=)
- zoo:prepare(device=, threads=)
- zoo:report(run, data=, overrides=, *evaluate=, *split=, *out=, *quiet=)
- zoo:sample(config, out, overrides=)
- zoo:score(config, results, data=, overrides=, *split=, *quiet=)
- zoo:train(config, data=, overrides=, *out=, *resume=, *nproc=, *quiet=)
- zoo.task:ExperimentT
- zoo.task:Inputs(host, to_tensor, carry=)
- zoo.task:Metric
- zoo.task:Metric.confusion(self)
- zoo.task:Metric.merge(self, other)
- zoo.task:Metric.per_class(self)
- zoo.task:Metric.scores(self)
- zoo.task:Metric.update(self, predictions, batch)
- zoo.task:Metric.write(self, folder)
- zoo.task:Scored(metric, details, lines)
- zoo.task:WeightPlan(rename=, unused=, new=, head=)
- zoo.task:Task(config, description)
- zoo.task:Task.allows_cpu_kernels(self)
- zoo.task:Task.build_model(self)
- zoo.task:Task.config_type
- zoo.task:Task.count(self, batch)
- zoo.task:Task.description_type
- zoo.task:Task.draw(self, inputs, index, prediction, stem)
- zoo.task:Task.exhibit(self, case)
- zoo.task:Task.export_files(self)
- zoo.task:Task.graphs(self)
- zoo.task:Task.has_fixed_shapes
- zoo.task:Task.headline(self, report)
- zoo.task:Task.higher_is_better
- zoo.task:Task.improvise(self, model)
- zoo.task:Task.infer(self, model, inputs)
- zoo.task:Task.infer_arrays(self, model, batch)
- zoo.task:Task.loss(self, model, inputs)
- zoo.task:Task.loss_weights(self, batch)
- zoo.task:Task.metric(self)
- zoo.task:Task.mistakes(self, predictions, batch)
- zoo.task:Task.num_alike(self)
- zoo.task:Task.order(self, dataset, training)
- zoo.task:Task.plan_weights(self, model, names)
- zoo.task:Task.predict(self, model, inputs)
- zoo.task:Task.random_batch(self, size, training, rng)
- zoo.task:Task.random_values(self, rng)
- zoo.task:Task.read(config, path, progress)
- zoo.task:Task.read_for_fine_tuning(config, path, progress, earlier)
- zoo.task:Task.read_inputs(self, inputs)
- zoo.task:Task.read_split(self, path, split, progress)
- zoo.task:Task.recompute_blocks(self, model)
- zoo.task:Task.reference_description(config)
- zoo.task:Task.report(self, prediction)
- zoo.task:Task.sample_name
- zoo.task:Task.score_file(config, results, path, split)
- zoo.task:Task.searches
- zoo.task:Task.smaller_input(self)
- zoo.task:Task.store(value, folder)
- zoo.task:Task.synthetic_batch(self, size, training)
- zoo.task:Task.unit
- zoo.task:Task.write_reports(self, reports, folder)
- zoo.task:Task.write_sample(folder)
- zoo.experiment:parse_bytes(value)
- zoo.experiment:ModelConfig
- zoo.experiment:TrainConfig
- zoo.experiment:OptimizerConfig
- zoo.experiment:ScheduleConfig
- zoo.experiment:EvalConfig
- zoo.experiment:CheckpointConfig
- zoo.experiment:LogConfig
- zoo.experiment:CpuConfig
- zoo.experiment:GpuConfig
- zoo.experiment:DistributedConfig
- zoo.experiment:Experiment
- zoo.graphs:Arrays
- zoo.graphs:largest_difference(trained, exported)
- zoo.graphs:Graph(example, free_axes=, multiple=, settings=, difference=, onnx_obstacle=)
- zoo.graphs:Exported
- zoo.graphs:Exported.eval(self)
- zoo.graphs:Exported.sublayers(self, include_self=)
- zoo.exhibits:Color
- zoo.exhibits:INK
- zoo.exhibits:GREY
- zoo.exhibits:BLUE
- zoo.exhibits:LABEL_SIZE
- zoo.exhibits:Case(dataset, index, sample, prediction)
- zoo.exhibits:Plain
- zoo.exhibits:Shape
- zoo.exhibits:Shape.box(left, top, right, bottom, color, fill=)
- zoo.exhibits:Label
- zoo.exhibits:Picture
- zoo.exhibits:Exhibit
- zoo.exhibits:encode_photo(pixels)
- zoo.exhibits:Confusion(classes, unit, rule=, has_nothing=)
- zoo.exhibits:Confusion.add(self, true, predicted)
- zoo.exhibits:Confusion.merge(self, other)
- zoo.errors:ConfigError
- zoo.errors:CheckpointError
- zoo.errors:ExportError
- zoo.errors:SetupError
- zoo.errors:Diverged
- zoo.errors:RankLost
- zoo.errors:Interrupted(number, advice)
- zoo.errors:exit_status(error)
- zoo.kernels.ops:relu(x)
- zoo.kernels.ops:dropout(x, rate, training, upscale=)
- zoo.kernels.ops:gate(x, gains)
- zoo.kernels.ops:global_mean(x)
- zoo.kernels.ops:mean_row(matrix)
- zoo.kernels.ops:transpose(x, axes)
- zoo.kernels.ops:max_pool2d(x, window, stride, padding=)
- zoo.kernels.ops:resize_bilinear(x, size, align_corners)
- zoo.kernels.ops:softmax(x)
- zoo.kernels.ops:log_softmax(x)
- zoo.kernels.ops:log_softmax_of_maps(x)
- zoo.kernels.ops:cross_entropy(logits, labels)
- zoo.kernels.ops:attention(query, keys, values, mask, rate, training)
- zoo.kernels.ops:fused_attention(query, keys, values, mask, rate, training)
- zoo.cv.backbones:VGG(depth=, num_classes=, batch_norm=, conv_bias=, dropout=, width=, hidden=, pool_size=)
- zoo.cv.backbones:VGG.foreign_layers(self)
- zoo.cv.backbones:VGG.forward(self, x)
- zoo.cv.backbones:ResNet(make_block, num_blocks, channels, num_classes, deep_stem=, dropout=, stem_width=, output_stride=, multi_grid=, norm=)
- zoo.cv.backbones:ResNet.foreign_layers(self)
- zoo.cv.backbones:ResNet.forward(self, x)
- zoo.cv.backbones:ResNet.stages(self, x)
- zoo.cv.backbones:Xception(output_stride=, norm=, width=, middle_blocks=)
- zoo.cv.backbones:Xception.forward(self, x)
- zoo.cv.backbones:Xception.stages(self, x)
- zoo.cv.backbones:resnet(depth=, num_classes=, dropout=, zero_init_residual=, vd=, output_stride=, multi_grid=, norm=, width=, residual_scale=)
- zoo.cv.backbones:se_resnext(depth=, num_classes=, group_width=, dropout=, zero_init_residual=)
- zoo.cv.classification.config:ClassifierConfig
- zoo.cv.classification.config:VGGConfig
- zoo.cv.classification.config:SEResNeXtConfig
- zoo.cv.classification.config:ResNetConfig
- zoo.cv.classification.config:OwnModelConfig
- zoo.cv.classification.config:AnyClassifier
- zoo.cv.classification.config:LossConfig
- zoo.cv.classification.config:ClassificationExperiment
- zoo.cv.classification.task:Classification(config, description)
- zoo.cv.classification.task:Classification.allows_cpu_kernels(self)
- zoo.cv.classification.task:Classification.build_model(self)
- zoo.cv.classification.task:Classification.config_type
- zoo.cv.classification.task:Classification.count(self, batch)
- zoo.cv.classification.task:Classification.description_type
- zoo.cv.classification.task:Classification.draw(self, inputs, index, prediction, stem)
- zoo.cv.classification.task:Classification.exhibit(self, case)
- zoo.cv.classification.task:Classification.export_files(self)
- zoo.cv.classification.task:Classification.graphs(self)
- zoo.cv.classification.task:Classification.has_fixed_shapes
- zoo.cv.classification.task:Classification.headline(self, report)
- zoo.cv.classification.task:Classification.higher_is_better
- zoo.cv.classification.task:Classification.images(self, inputs)
- zoo.cv.classification.task:Classification.improvise(self, model)
- zoo.cv.classification.task:Classification.infer(self, model, inputs)
- zoo.cv.classification.task:Classification.infer_arrays(self, model, batch)
- zoo.cv.classification.task:Classification.loss(self, model, inputs)
- zoo.cv.classification.task:Classification.loss_weights(self, batch)
- zoo.cv.classification.task:Classification.metric(self)
- zoo.cv.classification.task:Classification.mistakes(self, predictions, batch)
- zoo.cv.classification.task:Classification.num_alike(self)
- zoo.cv.classification.task:Classification.order(self, dataset, training)
- zoo.cv.classification.task:Classification.plan_weights(self, model, names)
- zoo.cv.classification.task:Classification.predict(self, model, inputs)
- zoo.cv.classification.task:Classification.random_batch(self, size, training, rng)
- zoo.cv.classification.task:Classification.random_values(self, rng)
- zoo.cv.classification.task:Classification.read(config, path, progress)
- zoo.cv.classification.task:Classification.read_for_fine_tuning(config, path, progress, earlier)
- zoo.cv.classification.task:Classification.read_inputs(self, inputs)
- zoo.cv.classification.task:Classification.read_split(self, path, split, progress)
- zoo.cv.classification.task:Classification.recompute_blocks(self, model)
- zoo.cv.classification.task:Classification.reference_description(config)
- zoo.cv.classification.task:Classification.report(self, prediction)
- zoo.cv.classification.task:Classification.sample_name
- zoo.cv.classification.task:Classification.score
- zoo.cv.classification.task:Classification.score_file(config, results, path, split)
- zoo.cv.classification.task:Classification.searches
- zoo.cv.classification.task:Classification.smaller_input(self)
- zoo.cv.classification.task:Classification.store(value, folder)
- zoo.cv.classification.task:Classification.synthetic_batch(self, size, training)
- zoo.cv.classification.task:Classification.unit
- zoo.cv.classification.task:Classification.write_reports(self, reports, folder)
- zoo.cv.classification.task:Classification.write_sample(folder)
- readers.dataset:Sample
- readers.dataset:Batch
- readers.dataset:Dataset
- readers.dataset:Dataset.collate(self, samples)
- readers.dataset:Dataset.is_uniform
- readers.dataset:Dataset.load(self, index, rng)
- readers.dataset:Dataset.name(self, index)
- readers.dataset:stack_as_they_come(samples, most)
- readers.dataset:num_rows(batch)
- readers.dataset:take_rows(batch, rows)
- readers.dataset:repeat_sample(sample, size)
- readers.dataset:Description
- readers.dataset:Description.summary(self)
- readers.dataset:ClassDescription
- readers.dataset:ClassDescription.summary(self)
- readers.dataset:DescriptionT
- readers.dataset:Split(dataset, fingerprint, findings=, details=)
- readers.dataset:Split.to_json(self)
- readers.dataset:Data(description, splits, detected=)
- readers.dataset:Data.lines(self)
- readers.dataset:Data.to_json(self)
- readers.errors:InputError
- readers.errors:DataError
- readers.errors:unreadable(path, error)
- readers.errors:some(items, limit=)
- readers.errors:nearest(word, choices, cutoff=)
- readers.findings:MAX_EXAMPLES
- readers.findings:ALWAYS_SKIPPABLE
- readers.findings:Tally(count=, examples=)
- readers.findings:Findings()
- readers.findings:Findings.enforce(self, where, num_usable, config)
- readers.findings:Findings.lines(self)
- readers.findings:Findings.repair(self, cause, example)
- readers.findings:Findings.skip(self, cause, example, *sample=)
- readers.findings:Findings.to_json(self)
- readers.findings:Findings.warn(self, cause, example)
- readers.findings:with_detail(name, detail)
- readers.findings:is_too_many(num_lost, total, config)
- readers.settings:Fraction
- readers.settings:FromList
- readers.settings:PathText
- readers.settings:Config
- readers.settings:DataConfig
- readers.loader:MAX_AUTO_WORKERS
- readers.loader:Request(split, epoch, indices)
- readers.loader:Loaded(batch, failures=)
- readers.loader:num_workers(config, num_trainers=)
- readers.loader:requests(split, order, start=, stop=)
- readers.loader:Loader(datasets, config, seed=, say=)
- readers.loader:Loader.batches(self, split, order, start=, stop=)
- readers.loader:Loader.load(self, wanted)
- readers.order:Stream
- readers.order:Stream.INIT
- readers.order:Stream.ORDER
- readers.order:Stream.SAMPLE
- readers.order:Stream.STEP
- readers.order:generator(stream, seed, first=, second=)
- readers.order:Order
- readers.order:Order.indices(self, epoch, step)
- readers.order:Sequential(num_samples, batch_size)
- readers.order:Sequential.indices(self, epoch, step)
- readers.order:Shuffled(num_samples, batch_size, seed, drop_last=)
- readers.order:Shuffled.indices(self, epoch, step)
- readers.classification:Augmentation
- readers.classification:Classes
- readers.classification:Classes.summary(self)
- readers.classification:ClassificationDataConfig
- readers.classification:ClassificationDataConfig.decoder(self)
- readers.classification:ClassificationDataConfig.mean_colour
- readers.classification:ClassificationDataConfig.size
- readers.classification:read_split(path, split, known, config, progress=)
- readers.classification:read_training_data(path, config, progress=)
- readers.detection:Anchors(sizes=, ratios=, positive_iou=, negative_iou=, per_image=, positive_share=)
- readers.detection:Anchors.shapes
- readers.detection:Anchors.targets(self, objects, height, width, rng)
- readers.detection:DetectionDataConfig
- readers.detection:DetectionDataConfig.decoder(self)
- readers.detection:DetectionDataConfig.long_side
- readers.detection:DetectionDataConfig.mean_colour
- readers.detection:DetectionDataConfig.scaled(self, height, width, scale=)
- readers.detection:Needs(masks=, anchors=, num_classes=, max_detections=)
- readers.detection:ObjectClasses
- readers.detection:ObjectClasses.summary(self)
- readers.detection:read_split(path, split, known, config, needs, progress=, scored_ids=)
- readers.detection:read_training_data(path, config, needs, progress=)
- readers.segmentation:IGNORED
- readers.segmentation:Augmentation
- readers.segmentation:PixelClasses
- readers.segmentation:PixelClasses.summary(self)
- readers.segmentation:SegmentationDataConfig
- readers.segmentation:SegmentationDataConfig.decoder(self)
- readers.segmentation:SegmentationDataConfig.mean_colour
- readers.segmentation:SegmentationDataConfig.shrinkage(self, height, width)
- readers.segmentation:SegmentationDataConfig.size
- readers.segmentation:read_split(path, split, known, config, progress=)
- readers.segmentation:read_training_data(path, config, progress=, num_classes=)
- readers.temporal:Actions
- readers.temporal:Actions.feature_width
- readers.temporal:Actions.summary(self)
- readers.temporal:Augmentation
- readers.temporal:TemporalDataConfig
- readers.temporal:read_split(path, split, known, config, progress=)
- readers.temporal:read_training_data(path, config, progress=)
- readers.translation:Languages
- readers.translation:Languages.summary(self)
- readers.translation:Languages.tokenizer(self)
- readers.translation:TranslationDataConfig
- readers.translation:read_split(path, split, description, config, progress=)
- readers.translation:read_training_data(path, config, progress=, earlier=)
- zoo.kernels:tuned(model, enabled=)
- zoo.kernels:obstacle
- zoo.cv.layers:normalise(images, mean, std)
- zoo.twins.twin:Twin(task, device)
- zoo.twins.twin:Twin.build(self)
- zoo.twins.twin:Twin.context(self)
- zoo.twins.twin:Twin.has_images
- zoo.twins.twin:Twin.images(self, pixels)
- zoo.twins.twin:Twin.infer(self, model, batch)
- zoo.twins.twin:Twin.loader(self, num_workers, variant)
- zoo.twins.twin:Twin.loss(self, model, batch, weights, carry)
- zoo.twins.twin:Twin.prepare(self, batch)
- zoo.twins.twin:Twin.readers
- zoo.twins.twin:Twin.tensor(self, array)
- zoo.cli:main(arguments=)
- zoo.cli:run_tool(name)
- zoo.families:TASKS
- zoo.families:task_type(name)
- zoo.config:load_config(config, overrides=, data=, *demo=)
- readers.scan:Progress
- readers.files:list_folder(folder)
- readers.images.transforms:centre_crop(image, size, fraction)
- zoo.cv.classification.task:Classification
- zoo.cv.detection.task:Detection
- zoo.nlp.language.task:LanguageModelling
- zoo.video.localisation.task:Localisation
- zoo.cv.segmentation.task:Segmentation
- zoo.series.task:Forecasting
- zoo.nlp.translation.task:Translation
flags:
  average: [--debug, --json, --last, --out]
  benchmark: [--args, --batch-size, --compare, --config, --data, --debug, --json, --memory, --mode, --name, --nproc,
    --only, --op, --out, --override, --precision, --rounds, --samples, --seconds, --shapes, --suite, --timeout-s,
    --to-static, --tolerance, --twin, --variant, --versus, --warmup, --workers, -c, -o]
  check: [--config, --data, --debug, --json, --override, -c, -o]
  doctor: [--debug, --json]
  estimate: [--config, --data, --debug, --device, --json, --memory, --override, --verify, -c, -o]
  eval: [--checkpoint, --config, --data, --debug, --json, --out, --override, --split, -c, -o]
  export: [--checkpoint, --data, --debug, --format, --inputs, --json, --out, --override, -o]
  list: [--debug, --json, --task]
  predict: [--checkpoint, --debug, --json, --out, --override, -o]
  report: [--data, --debug, --evaluate, --json, --out, --override, --split, -o]
  sample: [--config, --data, --debug, --out, --override, -c, -o]
  train: [--config, --data, --debug, --nproc, --out, --override, --resume, -c, -o]
configs: [ctcn, ctcn_i3d, deeplabv3p, deeplabv3p_resnet101, deeplabv3p_resnet101_voc, deeplabv3p_resnet50, deeplabv3p_resnet50_voc,
  faster_rcnn, lstm_ptb, lstm_ptb_large, lstm_ptb_medium, lstm_series, mask_rcnn, resnet101, resnet18, resnet50,
  se_resnext101, se_resnext152, se_resnext50, small/ctcn, small/deeplabv3p, small/mask_rcnn, small/resnet18_finetune,
  small/se_resnext50, small/transformer, transformer_base, transformer_big, vgg11, vgg11_bn, vgg13, vgg13_bn, vgg16,
  vgg16_bn, vgg19, vgg19_bn]
common_keys: [checkpoint.every_steps, checkpoint.keep, cpu.kernels, cpu.threads, cpu.tune, data.cache, data.encoding,
  data.max_line_bytes, data.max_skipped, data.path, data.prefetch, data.strict, data.timeout_s, data.val_fraction,
  data.workers, device, distributed.max_restarts, distributed.timeout_s, eval.batch_size, eval.every_epochs, eval.every_steps,
  eval.min_delta, eval.patience, gpu.autotune, gpu.channels_last, gpu.tune, log.every_steps, log.visualdl, model.name,
  model.pretrained, optimizer.betas, optimizer.clip_norm, optimizer.clip_value, optimizer.decay_depthwise, optimizer.decay_norm_and_bias,
  optimizer.epsilon, optimizer.lr, optimizer.momentum, optimizer.name, optimizer.nesterov, optimizer.rho, optimizer.weight_decay,
  schedule.end_lr, schedule.gamma, schedule.hold, schedule.milestones, schedule.model_width, schedule.name, schedule.power,
  schedule.unit, schedule.warmup, schedule.warmup_from, schedule.warmup_unit, seed, task, train.amp, train.amp_emulate,
  train.batch_size, train.drop_last, train.epochs, train.explosion_factor, train.loss_scale, train.loss_scale_interval,
  train.max_bad_steps, train.max_steps, train.memory_limit, train.micro_batch_size, train.recompute]
keys:
  vgg16: [data.augment.color_jitter, data.augment.crop_area, data.augment.crop_aspect, data.augment.flip, data.augment.hue,
    data.augment.mixup, data.augment.rotation, data.bands, data.class_list, data.eval_crop, data.image_root, data.image_size,
    data.label_offset, data.labels, data.layout, data.max_pixels, data.mean, data.recursive, data.split_seed, data.std,
    data.train_list, data.val_list, data.value_range, loss.label_smoothing, model.batch_norm, model.conv_bias, model.depth,
    model.dropout, model.hidden, model.num_classes, model.pool_size, model.width]
  se_resnext50: [data.augment.color_jitter, data.augment.crop_area, data.augment.crop_aspect, data.augment.flip,
    data.augment.hue, data.augment.mixup, data.augment.rotation, data.bands, data.class_list, data.eval_crop, data.image_root,
    data.image_size, data.label_offset, data.labels, data.layout, data.max_pixels, data.mean, data.recursive, data.split_seed,
    data.std, data.train_list, data.val_list, data.value_range, loss.label_smoothing, model.depth, model.dropout,
    model.group_width, model.num_classes, model.zero_init_residual]
  resnet18: [data.augment.color_jitter, data.augment.crop_area, data.augment.crop_aspect, data.augment.flip, data.augment.hue,
    data.augment.mixup, data.augment.rotation, data.bands, data.class_list, data.eval_crop, data.image_root, data.image_size,
    data.label_offset, data.labels, data.layout, data.max_pixels, data.mean, data.recursive, data.split_seed, data.std,
    data.train_list, data.val_list, data.value_range, loss.label_smoothing, model.depth, model.dropout, model.num_classes,
    model.zero_init_residual]
  deeplabv3p: [data.augment.color_jitter, data.augment.flip, data.augment.hue, data.augment.scale, data.augment.scale_step,
    data.bands, data.class_list, data.color_table, data.ignore_index, data.image_dir, data.image_root, data.image_size,
    data.label_offset, data.layout, data.mask_dir, data.mask_suffix, data.masks_drawn_on, data.max_pixels, data.mean,
    data.short_side, data.split_seed, data.std, data.train_list, data.val_list, data.value_map, data.value_range,
    eval.flip, eval.overlap, eval.scales, eval.window, loss.class_weights, model.align_corners, model.backbone,
    model.dropout, model.head, model.head_channels, model.head_norm, model.multi_grid, model.norm, model.norm_momentum,
    model.num_classes, model.output_stride, model.sync_batch_norm, model.xception_middle_blocks, model.xception_width,
    model.zero_init_residual]
  mask_rcnn: [data.augment.color_jitter, data.augment.flip, data.augment.hue, data.augment.scales, data.bands, data.box_format,
    data.drawn_on, data.image_dir, data.image_size, data.max_file_bytes, data.max_objects, data.max_pixels, data.max_size,
    data.mean, data.split_seed, data.std, data.train_annotations, data.val_annotations, data.value_range, detect.draw_score,
    detect.max_candidates, detect.max_detections, detect.min_score, detect.nms_iou, loss.smooth_l1_beta, model.anchor_ratios,
    model.anchor_sizes, model.backbone, model.backbone_width, model.box_hidden, model.fpn_channels, model.frozen_stages,
    model.mask_channels, model.mask_convs, model.masks, model.norm, model.num_classes, roi.per_image, roi.positive_iou,
    roi.positive_share, rpn.anchors_per_image, rpn.negative_iou, rpn.nms_iou, rpn.positive_iou, rpn.positive_share,
    rpn.test_per_level, rpn.test_proposals, rpn.train_per_level, rpn.train_proposals]
  ctcn: [data.annotations, data.augment.crop, data.augment.min_crop, data.augment.move, data.class_list, data.clip_frames,
    data.crop_axis, data.eval_resize, data.exclude, data.feature_key, data.feature_layout, data.feature_width, data.features,
    data.file_pattern, data.fps, data.id_pattern, data.ignore_labels, data.label_offset, data.length, data.max_file_bytes,
    data.max_segments, data.rescale_steps, data.split_seed, data.stride, data.time_unit, data.train_subset, data.use_feature_frame,
    data.val_subset, data.video_info, data.window, data.window_overlap, detect.max_candidates, detect.min_score,
    detect.nms_tiou, detect.soft_nms_min_score, detect.soft_nms_sigma, loss.location_weight, loss.negatives_per_positive,
    metric.protocol, metric.tious, model.concepts, model.depth, model.dropout, model.num_classes, model.width]
  lstm_ptb: [data.max_unknown, data.max_vocabulary, data.min_count, data.test_file, data.train_file, data.unit,
    data.val_file, data.vocabulary, data.window, generate.allow_unknown, generate.length, generate.temperature,
    generate.top_k, model.dropout, model.hidden, model.init_scale, model.num_layers]
  lstm_series: [data.consecutive, data.date_order, data.decimal, data.features, data.fill, data.header_line, data.horizon,
    data.levels, data.max_file_bytes, data.missing_values, data.separator, data.series_id, data.target, data.test_fraction,
    data.time, data.time_format, data.timezone, data.units, data.window, model.dropout, model.hidden, model.num_layers]
  transformer_base: [data.columns, data.cut_long, data.header, data.max_length, data.max_unknown, data.quoted, data.source,
    data.target, data.test_file, data.tokenizer, data.train_file, data.val_file, data.vocabulary, data.vocabulary_pairs,
    data.vocabulary_size, decode.beam_size, decode.extra_length, decode.length_penalty, loss.label_smoothing, metric.lowercase,
    metric.tokenize, model.attention_bias, model.attention_dropout, model.decoder_layers, model.dropout, model.encoder_layers,
    model.ffn_bias, model.ffn_dropout, model.ffn_width, model.heads, model.norm, model.share_embeddings, model.width]
