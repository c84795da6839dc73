# libtarry-onnx uses only the core's public API.
onnx_includes = include_directories('include', '.')
onnx_sources = files(
  'call.c',
  'external.c',
  'link.c',
  'load.c',
  'operators/activation.c',
  'operators/activations.c',
  'operators/attention.c',
  'operators/constants.c',
  'operators/control.c',
  'operators/determinant.c',
  'operators/elementwise.c',
  'operators/fusion.c',
  'operators/gguf_blocks.c',
  'operators/indexing.c',
  'operators/known_arithmetic.c',
  'operators/known_fractions.c',
  'operators/known_movement.c',
  'operators/linear_attention.c',
  'operators/losses.c',
  'operators/norms.c',
  'operators/operands.c',
  'operators/packed.c',
  'operators/patches.c',
  'operators/products.c',
  'operators/quantized.c',
  'operators/random.c',
  'operators/recurrent.c',
  'operators/reductions.c',
  'operators/resize.c',
  'operators/roi_align.c',
  'operators/shapes.c',
  'operators/signal.c',
  'operators/suppression.c',
  'operators/vendor_attention.c',
  'operators/vendor_fusions.c',
  'operators/vendor_quantized.c',
  'operators/windows.c',
  'read.c',
  'run.c',
  'support.c',
  'table.c',
  'tensors.c',
  'value.c',
  'weights.c',
  'wire.c',
)

onnx_objects = static_library(
  'tarry-onnx-objects',
  onnx_sources,
  include_directories: [onnx_includes, public_includes],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
libtarry_onnx = library(
  'tarry-onnx',
  link_whole: onnx_objects,
  dependencies: [tarry, libm],
  version: meson.project_version(),
  install: true,
)
install_headers('include/tarry/onnx.h', subdir: 'tarry')

tarry_onnx = declare_dependency(link_with: libtarry_onnx, include_directories: 'include', dependencies: tarry)
meson.override_dependency('tarry-onnx', tarry_onnx)
pkgconfig.generate(
  libtarry_onnx,
  name: 'tarry-onnx',
  description: 'Running, training and exporting ONNX models with Tarry',
  requires: 'tarry',
)

onnx_static = declare_dependency(link_with: onnx_objects, include_directories: 'include')
extensions += {'header': files('include/tarry/onnx.h'), 'objects': onnx_static}
