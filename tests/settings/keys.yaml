# For each config key, a test that fails if the code ignores it. Paths start at tests/.
# Check a new entry by forcing the key's default in the code, and seeing the test fail.

every task:
  task: settings/test_optimizer.py::test_the_bias_can_be_spared_the_decay
  seed: engine/test_trainer.py::test_the_seed_alone_decides_the_weights
  device: settings/test_training.py::test_a_device_that_is_missing_is_refused
  model.pretrained: engine/test_checkpoints.py::test_fine_tuning_a_run_keeps_the_head_only_for_the_same_classes
  model.pretrained_layout: engine/test_pretrained.py::test_a_setting_that_the_shapes_contradict_is_refused
  model.pretrained_needed: test_recipes.py::test_recipes_whose_scores_need_pretrained_weights_say_so
  data.path: settings/test_loading.py::test_the_path_is_the_data_that_is_read
  data.workers: settings/test_loading.py::test_each_worker_is_a_process_that_reads_so_many_batches_ahead
  data.prefetch: settings/test_loading.py::test_each_worker_is_a_process_that_reads_so_many_batches_ahead
  data.timeout_s: engine/test_faults.py::test_a_sample_that_defeats_every_worker_is_named_and_skipped
  data.strict: engine/test_faults.py::test_a_strict_run_stops_for_a_bad_file_and_loses_nothing
  data.max_skipped: settings/test_loading.py::test_more_skipped_samples_than_allowed_are_refused
  data.encoding: settings/test_text.py::test_the_encoding_that_is_set_is_used
  data.max_line_bytes: readers/test_corpus.py::test_bad_text_is_refused_with_its_place_and_remedy
  data.cache: settings/test_loading.py::test_the_scan_is_remembered_only_if_wanted
  train.epochs: settings/test_training.py::test_the_length_of_a_run
  train.max_steps: settings/test_training.py::test_the_length_of_a_run
  train.stop_step: settings/test_training.py::test_stop_step_leaves_the_schedule_that_max_steps_sets
  train.batch_size: settings/test_training.py::test_the_length_of_a_run
  train.micro_batch_size: settings/test_training.py::test_the_sizes_of_micro_batches_and_of_evaluations_batches
  train.memory_limit: engine/test_memory.py::test_training_stays_under_a_limit_and_a_resume_repeats_its_choice
  train.amp: settings/test_training.py::test_the_loss_scale_starts_and_doubles_as_set
  train.amp_emulate: settings/test_training.py::test_the_loss_scale_starts_and_doubles_as_set
  train.loss_scale: settings/test_training.py::test_the_loss_scale_starts_and_doubles_as_set
  train.loss_scale_interval: settings/test_training.py::test_the_loss_scale_starts_and_doubles_as_set
  train.recompute: settings/test_training.py::test_recompute_runs_each_block_twice
  train.drop_last: settings/test_training.py::test_the_length_of_a_run
  train.max_bad_steps: settings/test_training.py::test_bad_steps_in_a_row_end_the_run
  train.explosion_factor: settings/test_training.py::test_the_explosion_factor_decides_which_steps_are_skipped
  optimizer.name: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.lr: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.momentum: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.nesterov: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.rho: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.betas: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.epsilon: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.weight_decay: settings/test_optimizer.py::test_the_rule_is_pytorchs
  optimizer.decay_norm_and_bias: settings/test_optimizer.py::test_the_bias_can_be_spared_the_decay
  optimizer.decay_depthwise: cv/segmentation/test_deeplab.py::test_the_recipe_decays_neither_norms_nor_depthwise_kernels
  optimizer.clip_norm: settings/test_optimizer.py::test_clipping_is_pytorchs
  optimizer.clip_value: settings/test_optimizer.py::test_clipping_is_pytorchs
  optimizer.groups.match: settings/test_optimizer.py::test_a_group_has_its_own_rate_and_decay
  optimizer.groups.lr_scale: settings/test_optimizer.py::test_a_group_has_its_own_rate_and_decay
  optimizer.groups.weight_decay: settings/test_optimizer.py::test_a_group_has_its_own_rate_and_decay
  schedule.name: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.unit: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.warmup: settings/test_optimizer.py::test_the_first_rates_follow_the_formula
  schedule.warmup_unit: settings/test_optimizer.py::test_the_first_rates_follow_the_formula
  schedule.warmup_from: settings/test_optimizer.py::test_the_first_rates_follow_the_formula
  schedule.milestones: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.hold: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.gamma: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.power: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.end_lr: settings/test_optimizer.py::test_the_schedule_is_pytorchs
  schedule.model_width: settings/test_optimizer.py::test_the_first_rates_follow_the_formula
  eval.every_epochs: settings/test_training.py::test_when_a_run_evaluates_and_logs
  eval.every_steps: settings/test_training.py::test_when_a_run_evaluates_and_logs
  eval.batch_size: settings/test_training.py::test_the_sizes_of_micro_batches_and_of_evaluations_batches
  eval.patience: settings/test_training.py::test_the_length_of_a_run
  eval.min_delta: settings/test_training.py::test_the_length_of_a_run
  checkpoint.every_steps: settings/test_training.py::test_when_a_run_saves_and_what_it_keeps
  checkpoint.every_minutes: engine/test_stopping.py::test_a_run_saves_by_the_clock_without_displacing_its_other_checkpoints
  checkpoint.keep: settings/test_training.py::test_when_a_run_saves_and_what_it_keeps
  log.every_steps: settings/test_training.py::test_when_a_run_evaluates_and_logs
  log.visualdl: settings/test_training.py::test_visualdl_is_written_only_if_wanted
  cpu.tune: settings/test_devices.py::test_the_fast_paths_are_taken_unless_switched_off
  cpu.kernels: settings/test_devices.py::test_the_fast_paths_are_taken_unless_switched_off
  cpu.threads: settings/test_devices.py::test_paddle_is_given_the_threads
  gpu.tune: device/test_start.py::test_the_flags_that_a_step_on_a_card_sets
  gpu.autotune: device/test_start.py::test_the_flags_that_a_step_on_a_card_sets
  gpu.channels_last: device/test_start.py::test_channels_last_never_uses_paddles_layout_tuner
  gpu.deterministic: device/test_start.py::test_the_flags_that_a_step_on_a_card_sets
  train.amp_level: device/test_amp.py::test_level_o2_casts_in_buckets_and_not_for_each_tensor
  train.to_static: device/test_static.py::test_a_static_step_equals_the_eager_one
  eval.amp: device/test_amp.py::test_evaluation_under_amp_gives_float32_results_near_the_exact_ones
  distributed.timeout_s: engine/test_ranks.py::test_a_job_outlives_a_killed_and_a_frozen_rank_and_nothing_outlives_the_job
  distributed.max_restarts: engine/test_ranks.py::test_a_job_outlives_a_killed_and_a_frozen_rank_and_nothing_outlives_the_job
  distributed.bucket_size: engine/test_exchange.py::test_the_size_of_buckets_decides_how_many_there_are
  distributed.exchange_dtype: engine/test_exchange.py::test_gradients_can_travel_in_half_precision
  distributed.compression: engine/test_exchange.py::test_deep_gradient_compression_equals_the_papers
  distributed.dgc_sparsity: engine/test_exchange.py::test_deep_gradient_compression_equals_the_papers
  distributed.dgc_warmup_steps: engine/test_exchange.py::test_deep_gradient_compression_equals_the_papers

classification:
  model.num_classes: settings/test_classification.py::test_vggs_widths
  data.mean: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.std: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.value_range: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.bands: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.max_pixels: settings/test_images.py::test_larger_images_than_allowed_are_not_read
  data.val_fraction: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.split_seed: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.train_list: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.val_list: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.image_root: readers/test_lists.py::test_paths_in_settings_may_start_at_the_home_folder
  data.image_size: settings/test_images.py::test_evaluation_keeps_the_centre_at_the_models_size
  data.eval_crop: settings/test_images.py::test_evaluation_keeps_the_centre_at_the_models_size
  data.augment.flip: settings/test_images.py::test_the_share_of_mirrored_images
  data.augment.color_jitter: settings/test_images.py::test_brightness_varies_by_its_share
  data.augment.hue: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.color_chance: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.crop_area: settings/test_images.py::test_a_random_crop_has_its_area_and_aspect
  data.augment.crop_aspect: settings/test_images.py::test_a_random_crop_has_its_area_and_aspect
  data.augment.rotation: settings/test_images.py::test_images_turn_by_up_to_the_rotation
  data.augment.mixup: readers/test_folders.py::test_mixup_blends_by_the_share_that_it_reports
  data.layout: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.recursive: readers/test_folders.py::test_nesting_can_be_allowed_but_not_a_loop
  data.class_list: readers/test_lists.py::test_paths_in_settings_may_start_at_the_home_folder
  data.labels: readers/test_lists.py::test_numeric_names_are_told_from_indices_or_refused
  data.label_offset: readers/test_lists.py::test_labels_from_one_are_never_shifted_unasked
  loss.label_smoothing: settings/test_classification.py::test_label_smoothing_is_pytorchs
  model.name: settings/test_classification.py::test_the_name_chooses_the_published_network

classification, vgg:
  model.depth: settings/test_classification.py::test_vggs_depth_counts_its_layers_with_weights
  model.batch_norm: settings/test_classification.py::test_vggs_norms_and_biases
  model.conv_bias: settings/test_classification.py::test_vggs_norms_and_biases
  model.dropout: settings/test_classification.py::test_vgg_drops_units_of_both_hidden_layers
  model.width: settings/test_classification.py::test_vggs_widths
  model.hidden: settings/test_classification.py::test_vggs_widths
  model.pool_size: settings/test_classification.py::test_vggs_widths

classification, se_resnext:
  model.dropout: settings/test_classification.py::test_a_residual_network_drops_its_features_and_starts_as_its_shortcuts
  model.zero_init_residual: settings/test_classification.py::test_a_residual_network_drops_its_features_and_starts_as_its_shortcuts
  model.depth: settings/test_classification.py::test_a_residual_networks_depth_counts_the_layers_of_its_main_path
  model.group_width: settings/test_classification.py::test_se_resnexts_groups_double_in_width_with_each_stage

classification, resnet:
  model.dropout: settings/test_classification.py::test_a_residual_network_drops_its_features_and_starts_as_its_shortcuts
  model.zero_init_residual: settings/test_classification.py::test_a_residual_network_drops_its_features_and_starts_as_its_shortcuts
  model.depth: settings/test_classification.py::test_a_residual_networks_depth_counts_the_layers_of_its_main_path

classification, backbone:
  model.backbone: settings/test_classification.py::test_any_backbone_classifies_at_its_width_with_its_norm_and_dropout
  model.backbone_width: settings/test_classification.py::test_any_backbone_classifies_at_its_width_with_its_norm_and_dropout
  model.norm: settings/test_classification.py::test_any_backbone_classifies_at_its_width_with_its_norm_and_dropout
  model.frozen_stages: settings/test_classification.py::test_the_stem_and_the_first_stages_of_a_backbone_are_frozen
  model.dropout: settings/test_classification.py::test_any_backbone_classifies_at_its_width_with_its_norm_and_dropout

classification, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

detection:
  model.num_classes: settings/test_detection.py::test_the_widths_of_the_neck_and_the_heads
  data.mean: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.std: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.value_range: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.bands: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.max_pixels: settings/test_images.py::test_larger_images_than_allowed_are_not_read
  data.val_fraction: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.split_seed: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.image_size: settings/test_images.py::test_detection_scales_the_short_side_and_caps_the_long_one
  data.max_size: settings/test_images.py::test_detection_scales_the_short_side_and_caps_the_long_one
  data.augment.flip: settings/test_images.py::test_the_share_of_mirrored_images
  data.augment.color_jitter: settings/test_images.py::test_brightness_varies_by_its_share
  data.augment.hue: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.color_chance: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.scales: settings/test_images.py::test_detection_scales_the_short_side_and_caps_the_long_one
  data.train_annotations: settings/test_images.py::test_annotations_and_images_are_taken_from_where_they_are_said_to_be
  data.val_annotations: settings/test_images.py::test_annotations_and_images_are_taken_from_where_they_are_said_to_be
  data.image_dir: settings/test_images.py::test_annotations_and_images_are_taken_from_where_they_are_said_to_be
  data.box_format: readers/detection/test_coco.py::test_another_box_format_is_refused_until_declared
  data.drawn_on: readers/detection/test_coco.py::test_a_half_turn_alone_needs_a_policy
  data.max_objects: readers/detection/test_coco.py::test_unusable_images_are_skipped
  data.max_file_bytes: settings/test_images.py::test_a_larger_annotation_file_than_allowed_is_not_read
  eval.batch_size: settings/test_training.py::test_whole_images_are_evaluated_one_at_a_time_unless_told_otherwise
  detect.min_score: settings/test_detection.py::test_scores_decide_what_is_detected_and_what_is_named
  detect.nms_iou: settings/test_detection.py::test_the_best_candidates_go_through_torchvisions_nms
  detect.max_detections: settings/test_detection.py::test_how_many_boxes_are_detected
  detect.max_candidates: settings/test_detection.py::test_the_best_candidates_go_through_torchvisions_nms
  detect.draw_score: settings/test_detection.py::test_scores_decide_what_is_detected_and_what_is_named
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

detection, mask_rcnn:
  model.backbone: settings/test_detection.py::test_the_backbones_depth_width_and_norm
  model.backbone_width: settings/test_detection.py::test_the_backbones_depth_width_and_norm
  model.norm: settings/test_detection.py::test_the_backbones_depth_width_and_norm
  model.frozen_stages: settings/test_detection.py::test_frozen_stages_count_from_the_stem
  model.fpn_channels: settings/test_detection.py::test_the_widths_of_the_neck_and_the_heads
  model.masks: settings/test_detection.py::test_without_masks_there_is_no_mask_head_and_no_mask_loss
  model.box_hidden: settings/test_detection.py::test_the_widths_of_the_neck_and_the_heads
  model.mask_channels: settings/test_detection.py::test_the_widths_of_the_neck_and_the_heads
  model.mask_convs: settings/test_detection.py::test_the_widths_of_the_neck_and_the_heads
  model.anchor_sizes: settings/test_detection.py::test_the_anchors_sizes_and_ratios
  model.anchor_ratios: settings/test_detection.py::test_the_anchors_sizes_and_ratios
  rpn.anchors_per_image: settings/test_detection.py::test_anchors_are_sampled_in_their_shares
  rpn.positive_share: settings/test_detection.py::test_anchors_are_sampled_in_their_shares
  rpn.positive_iou: settings/test_detection.py::test_anchors_are_matched_by_their_iou
  rpn.negative_iou: settings/test_detection.py::test_anchors_are_matched_by_their_iou
  rpn.train_per_level: settings/test_detection.py::test_the_regions_are_the_proposals_and_the_true_box
  rpn.test_per_level: settings/test_detection.py::test_how_many_boxes_are_detected
  rpn.nms_iou: settings/test_detection.py::test_proposals_of_one_level_overlap_by_no_more_than_nms_allows
  rpn.train_proposals: settings/test_detection.py::test_the_regions_are_the_proposals_and_the_true_box
  rpn.test_proposals: settings/test_detection.py::test_how_many_boxes_are_detected
  roi.per_image: settings/test_detection.py::test_regions_are_sampled_in_their_shares
  roi.positive_share: settings/test_detection.py::test_regions_are_sampled_in_their_shares
  roi.positive_iou: settings/test_detection.py::test_regions_are_matched_by_their_iou
  loss.smooth_l1_beta: settings/test_detection.py::test_box_errors_are_pytorchs_smooth_l1

detection, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

language:
  data.unit: readers/test_corpus.py::test_one_file_holds_out_its_end_which_the_vocabulary_never_sees
  data.window: settings/test_text.py::test_a_sample_is_one_window
  data.train_file: settings/test_text.py::test_the_language_models_files_are_taken_by_name
  data.val_file: settings/test_text.py::test_the_language_models_files_are_taken_by_name
  data.test_file: settings/test_text.py::test_the_language_models_files_are_taken_by_name
  data.val_fraction: settings/test_text.py::test_the_end_of_the_text_is_held_out
  data.vocabulary: settings/test_text.py::test_a_vocabulary_is_taken_from_the_file_named
  data.max_vocabulary: settings/test_text.py::test_the_vocabulary_has_the_commonest_words
  data.min_count: settings/test_text.py::test_the_vocabulary_has_the_commonest_words
  data.max_unknown: settings/test_text.py::test_a_text_with_more_unknown_words_than_allowed_is_refused
  generate.length: settings/test_recurrent.py::test_tokens_are_drawn_in_their_shares
  generate.temperature: settings/test_recurrent.py::test_tokens_are_drawn_in_their_shares
  generate.top_k: settings/test_recurrent.py::test_tokens_are_drawn_in_their_shares
  generate.allow_unknown: settings/test_recurrent.py::test_tokens_are_drawn_in_their_shares
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

language, lstm:
  model.hidden: settings/test_recurrent.py::test_the_number_and_width_of_the_layers
  model.num_layers: settings/test_recurrent.py::test_the_number_and_width_of_the_layers
  model.dropout: settings/test_recurrent.py::test_dropout_is_on_each_layers_output_and_on_an_embedding
  model.init_scale: settings/test_recurrent.py::test_weights_start_uniform_within_the_scale

language, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

localisation:
  model.num_classes: settings/test_localisation.py::test_a_projection_makes_the_concepts_that_the_heads_mix
  data.length: settings/test_videos.py::test_without_moves_and_crops_a_video_is_seen_whole_and_in_order
  data.window: settings/test_videos.py::test_evaluations_windows_overlap_as_set
  data.window_overlap: settings/test_videos.py::test_evaluations_windows_overlap_as_set
  data.eval_resize: settings/test_videos.py::test_how_evaluation_halves_the_rows
  data.augment.move: settings/test_videos.py::test_without_moves_and_crops_a_video_is_seen_whole_and_in_order
  data.augment.crop: settings/test_videos.py::test_without_moves_and_crops_a_video_is_seen_whole_and_in_order
  data.augment.min_crop: settings/test_videos.py::test_a_crop_keeps_at_least_its_share
  data.features: readers/temporal/test_features.py::test_rgb_and_flow_are_joined_in_order
  data.file_pattern: readers/temporal/test_features.py::test_other_names_are_refused_with_the_pattern_that_pairs_them
  data.id_pattern: readers/temporal/test_features.py::test_other_names_are_refused_with_the_pattern_that_pairs_them
  data.feature_key: settings/test_videos.py::test_the_array_is_taken_by_its_key
  data.feature_width: readers/temporal/test_features.py::test_another_width_is_refused_with_both_shapes
  data.feature_layout: readers/temporal/test_features.py::test_square_files_need_a_layout_unless_the_others_show_it
  data.crop_axis: readers/temporal/test_features.py::test_crops_are_averaged_only_on_request
  data.max_file_bytes: readers/temporal/test_features.py::test_a_packed_array_is_measured_before_it_is_unpacked
  data.annotations: settings/test_videos.py::test_annotations_durations_and_classes_are_taken_from_the_files_named
  data.video_info: settings/test_videos.py::test_annotations_durations_and_classes_are_taken_from_the_files_named
  data.class_list: settings/test_videos.py::test_annotations_durations_and_classes_are_taken_from_the_files_named
  data.label_offset: readers/temporal/test_annotations.py::test_numbers_from_one_must_be_declared
  data.ignore_labels: settings/test_videos.py::test_an_ignored_label_is_no_class
  data.exclude: readers/temporal/test_annotations.py::test_ambiguous_is_no_class_and_videos_are_left_out_only_by_name
  data.max_segments: settings/test_videos.py::test_a_video_with_more_segments_than_allowed_is_refused
  data.train_subset: settings/test_videos.py::test_the_subsets_are_taken_by_name
  data.val_subset: settings/test_videos.py::test_the_subsets_are_taken_by_name
  data.val_fraction: settings/test_videos.py::test_the_held_out_videos_follow_their_share_and_their_own_seed
  data.split_seed: settings/test_videos.py::test_the_held_out_videos_follow_their_share_and_their_own_seed
  data.time_unit: readers/temporal/test_annotations.py::test_other_units_read_the_same_once_declared
  data.fps: readers/temporal/test_annotations.py::test_no_rate_is_ever_assumed
  data.stride: readers/temporal/test_annotations.py::test_the_exact_grid_centres_each_row_on_its_clip_at_each_videos_own_rate
  data.clip_frames: readers/temporal/test_annotations.py::test_the_exact_grid_centres_each_row_on_its_clip_at_each_videos_own_rate
  data.use_feature_frame: readers/temporal/test_annotations.py::test_bsn_rows_cover_only_the_feature_frames
  data.rescale_steps: readers/temporal/test_annotations.py::test_a_list_for_other_features_is_refused_unless_it_is_to_be_rescaled
  detect.min_score: settings/test_localisation.py::test_only_what_scores_enough_is_detected
  detect.max_candidates: settings/test_localisation.py::test_only_the_best_candidates_are_kept
  detect.nms_tiou: settings/test_localisation.py::test_hard_nms_removes_what_overlaps_a_better_candidate
  detect.soft_nms_sigma: settings/test_localisation.py::test_soft_nms_lowers_a_score_for_each_better_detection
  detect.soft_nms_min_score: settings/test_localisation.py::test_only_what_scores_enough_is_detected
  metric.protocol: settings/test_videos.py::test_a_detection_at_the_threshold_counts_only_by_activitynets_rules
  metric.tious: settings/test_videos.py::test_a_detection_at_the_threshold_counts_only_by_activitynets_rules
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

localisation, ctcn:
  model.concepts: settings/test_localisation.py::test_a_projection_makes_the_concepts_that_the_heads_mix
  model.width: settings/test_localisation.py::test_the_networks_depth_and_width
  model.depth: settings/test_localisation.py::test_the_networks_depth_and_width
  model.dropout: settings/test_localisation.py::test_each_head_drops_units_of_every_level
  loss.location_weight: settings/test_localisation.py::test_the_location_loss_is_a_multiple_of_pytorchs_smooth_l1
  loss.negatives_per_positive: settings/test_localisation.py::test_so_many_negatives_are_mined_for_each_positive

localisation, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

segmentation:
  model.num_classes: settings/test_segmentation.py::test_the_heads_width_and_classes
  data.mean: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.std: settings/test_classification.py::test_pixels_are_normalised_by_channel
  data.value_range: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.bands: settings/test_images.py::test_deep_images_are_scaled_from_their_range_and_cut_to_their_bands
  data.max_pixels: settings/test_images.py::test_larger_images_than_allowed_are_not_read
  data.val_fraction: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.split_seed: settings/test_images.py::test_the_held_out_images_follow_their_share_and_their_own_seed
  data.train_list: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.val_list: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.image_root: settings/test_images.py::test_listed_paths_start_at_the_image_root
  data.image_size: settings/test_segmentation.py::test_dropout_follows_aspp_which_is_at_the_output_stride
  data.short_side: settings/test_segmentation.py::test_the_sizes_that_an_image_is_shown_at
  data.augment.flip: settings/test_images.py::test_the_share_of_mirrored_images
  data.augment.color_jitter: settings/test_images.py::test_brightness_varies_by_its_share
  data.augment.hue: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.color_chance: settings/test_images.py::test_the_hue_turns_as_far_and_as_often_as_set
  data.augment.scale: readers/segmentation/test_augment.py::test_the_published_scale_rules
  data.augment.scale_step: readers/segmentation/test_augment.py::test_the_published_scale_rules
  data.ignore_index: readers/segmentation/test_masks.py::test_stray_ids_are_refused_with_the_setting_that_resolves_them
  data.value_map: readers/segmentation/test_masks.py::test_a_set_of_0_and_255_needs_a_value_map
  data.label_offset: readers/segmentation/test_masks.py::test_stray_ids_are_refused_with_the_setting_that_resolves_them
  data.color_table: readers/segmentation/test_masks.py::test_colours_need_a_table
  data.masks_drawn_on: readers/segmentation/test_masks.py::test_exif_rotation_is_repaired_only_where_it_is_clear
  data.layout: settings/test_images.py::test_lists_are_taken_by_name_or_passed_over
  data.class_list: settings/test_images.py::test_images_masks_and_classes_are_taken_from_where_they_are_said_to_be
  data.image_dir: settings/test_images.py::test_images_masks_and_classes_are_taken_from_where_they_are_said_to_be
  data.mask_dir: settings/test_images.py::test_images_masks_and_classes_are_taken_from_where_they_are_said_to_be
  data.mask_suffix: readers/segmentation/test_layouts.py::test_folders_are_paired
  eval.batch_size: settings/test_training.py::test_whole_images_are_evaluated_one_at_a_time_unless_told_otherwise
  eval.window: settings/test_segmentation.py::test_windows_slide_over_the_image
  eval.overlap: settings/test_segmentation.py::test_windows_slide_over_the_image
  eval.scales: settings/test_segmentation.py::test_the_sizes_that_an_image_is_shown_at
  eval.flip: settings/test_segmentation.py::test_flip_also_shows_the_mirrored_image
  loss.class_weights: cv/segmentation/test_task.py::test_the_loss_is_pytorch_s_mean_over_the_whole_batch
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

segmentation, deeplabv3p:
  model.backbone: settings/test_segmentation.py::test_the_backbone_is_the_one_named
  model.output_stride: settings/test_segmentation.py::test_dropout_follows_aspp_which_is_at_the_output_stride
  model.multi_grid: settings/test_segmentation.py::test_multi_grid_multiplies_the_last_stages_dilations
  model.zero_init_residual: settings/test_segmentation.py::test_each_block_of_a_resnet_can_start_as_its_shortcut
  model.xception_width: settings/test_segmentation.py::test_xceptions_width_and_middle_flow
  model.xception_middle_blocks: settings/test_segmentation.py::test_xceptions_width_and_middle_flow
  model.head: settings/test_segmentation.py::test_only_paddlesegs_head_has_biases
  model.head_channels: settings/test_segmentation.py::test_the_heads_width_and_classes
  model.align_corners: settings/test_segmentation.py::test_the_logits_are_resized_as_pytorch_does
  model.dropout: settings/test_segmentation.py::test_dropout_follows_aspp_which_is_at_the_output_stride
  model.norm: settings/test_segmentation.py::test_the_norms_of_backbone_and_head
  model.head_norm: settings/test_segmentation.py::test_the_norms_of_backbone_and_head
  model.norm_momentum: settings/test_segmentation.py::test_a_batchs_share_in_the_running_mean
  model.sync_batch_norm: cv/segmentation/test_deeplab.py::test_batch_norm_is_synchronised_on_several_ranks_only

segmentation, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

series:
  data.target: readers/series/test_arrays.py::test_the_horizon_and_the_baseline_are_found_and_no_target_is_in_two_splits
  data.features: readers/series/test_tables.py::test_scales_and_categories_come_from_the_training_rows_alone
  data.window: settings/test_series.py::test_the_lengths_of_the_window_and_the_horizon
  data.horizon: settings/test_series.py::test_the_lengths_of_the_window_and_the_horizon
  data.val_fraction: settings/test_series.py::test_the_shares_of_the_time_that_validate_and_test
  data.test_fraction: settings/test_series.py::test_the_shares_of_the_time_that_validate_and_test
  data.time: settings/test_series.py::test_the_time_is_the_column_named
  data.series_id: readers/series/test_tables.py::test_several_series_are_cut_at_the_same_time_and_never_mixed
  data.consecutive: readers/series/test_tables.py::test_no_window_crosses_a_gap_unless_rows_are_declared_consecutive
  data.fill: readers/series/test_tables.py::test_windows_that_touch_a_missing_value_are_skipped_or_filled_from_the_past
  data.levels: settings/test_series.py::test_without_levels_the_model_sees_only_the_changes
  data.date_order: readers/series/test_tables.py::test_what_is_unclear_is_refused_until_it_is_declared
  data.time_format: readers/series/test_tables.py::test_what_is_unclear_is_refused_until_it_is_declared
  data.timezone: readers/series/test_tables.py::test_each_series_has_its_own_repeated_autumn_hour
  data.decimal: readers/series/test_tables.py::test_a_mark_that_no_cell_explains_must_be_declared
  data.units: readers/series/test_tables.py::test_what_is_unclear_is_refused_until_it_is_declared
  data.missing_values: readers/series/test_tables.py::test_windows_that_touch_a_missing_value_are_skipped_or_filled_from_the_past
  data.separator: settings/test_series.py::test_the_separator_is_the_one_named
  data.header_line: settings/test_series.py::test_the_header_is_the_line_named
  data.max_file_bytes: readers/series/test_tables.py::test_bad_tables_are_refused_with_place_and_remedy
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

series, lstm:
  model.hidden: settings/test_recurrent.py::test_the_number_and_width_of_the_layers
  model.num_layers: settings/test_recurrent.py::test_the_number_and_width_of_the_layers
  model.dropout: settings/test_recurrent.py::test_dropout_is_on_each_layers_output_and_on_an_embedding

series, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

translation:
  data.source: readers/translation/test_layouts.py::test_one_setting_reverses_the_direction_for_evaluation_too
  data.target: readers/translation/test_layouts.py::test_one_setting_reverses_the_direction_for_evaluation_too
  data.train_file: readers/translation/test_layouts.py::test_corpora_are_chosen_by_name
  data.val_file: settings/test_text.py::test_translations_files_are_taken_by_name
  data.test_file: settings/test_text.py::test_translations_files_are_taken_by_name
  data.val_fraction: settings/test_text.py::test_a_share_of_the_pairs_is_held_out
  data.header: readers/translation/test_layouts.py::test_tables
  data.columns: readers/translation/test_layouts.py::test_tables
  data.quoted: settings/test_text.py::test_quotes_are_taken_off_only_if_fields_are_quoted
  data.tokenizer: readers/translation/test_text.py::test_unspaced_chinese_is_learned_raw_and_refused_as_ready
  data.vocabulary: readers/translation/test_text.py::test_a_users_own_sentencepiece_model_keeps_its_pieces
  data.vocabulary_size: settings/test_text.py::test_a_learned_vocabulary_has_its_size
  data.vocabulary_pairs: settings/test_text.py::test_a_vocabulary_is_learned_from_no_more_pairs_than_set
  data.max_length: readers/translation/test_text.py::test_a_long_sentence_is_skipped_or_cut_but_a_reference_stays_whole
  data.bucket_size: settings/test_text.py::test_a_batch_joins_buckets_of_no_more_than_their_size
  data.cut_long: readers/translation/test_text.py::test_a_long_sentence_is_skipped_or_cut_but_a_reference_stays_whole
  data.max_unknown: settings/test_text.py::test_a_side_with_more_unknown_tokens_than_allowed_is_refused
  loss.label_smoothing: settings/test_translation.py::test_label_smoothing_spreads_a_share_over_the_vocabulary
  decode.beam_size: settings/test_translation.py::test_the_search_finds_what_its_settings_favour
  decode.length_penalty: settings/test_translation.py::test_the_search_finds_what_its_settings_favour
  decode.extra_length: settings/test_translation.py::test_the_search_finds_what_its_settings_favour
  metric.tokenize: settings/test_translation.py::test_bleu_is_sacrebleus_with_the_same_options
  metric.lowercase: settings/test_translation.py::test_bleu_is_sacrebleus_with_the_same_options
  model.name: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments

translation, transformer:
  model.encoder_layers: settings/test_translation.py::test_the_number_and_width_of_the_layers
  model.decoder_layers: settings/test_translation.py::test_the_number_and_width_of_the_layers
  model.width: settings/test_translation.py::test_the_number_and_width_of_the_layers
  model.ffn_width: settings/test_translation.py::test_the_number_and_width_of_the_layers
  model.heads: settings/test_translation.py::test_where_each_dropout_acts
  model.norm: settings/test_translation.py::test_the_norm_is_ahead_of_a_sub_layer_or_after_it
  model.share_embeddings: settings/test_translation.py::test_embeddings_are_shared_or_not
  model.attention_bias: settings/test_translation.py::test_biases_are_left_out
  model.ffn_bias: settings/test_translation.py::test_biases_are_left_out
  model.dropout: settings/test_translation.py::test_where_each_dropout_acts
  model.attention_dropout: settings/test_translation.py::test_where_each_dropout_acts
  model.ffn_dropout: settings/test_translation.py::test_where_each_dropout_acts

translation, your own class:
  model.args: settings/test_own_models.py::test_the_class_that_is_named_is_built_with_its_arguments
