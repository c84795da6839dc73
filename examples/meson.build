# Each example is one executable on the public API.

zlib = dependency('zlib', required: get_option('examples'))
if zlib.found()
  fashion = files('fashion/fashion.c', 'fashion/flags.c', 'fashion/idx.c', 'fashion/progress.c', 'fashion/trainer.c')
  classify = executable('classify', 'classify.c', fashion, dependencies: [tarry, zlib])
  data_parallel = executable('data_parallel', 'data_parallel.c', fashion, dependencies: [launch, zlib])
endif

# gpt2/ has no build file of its own, since the executable has the folder's name.
gpt2_sources = files(
  'gpt2/corpus.c',
  'gpt2/folder.c',
  'gpt2/generate.c',
  'gpt2/main.c',
  'gpt2/model.c',
  'gpt2/options.c',
  'gpt2/recipe.c',
  'gpt2/sampler.c',
  'gpt2/support.c',
  'gpt2/team.c',
  'gpt2/tokenizer.c',
  'gpt2/train.c',
)
utf8proc = dependency('libutf8proc', required: get_option('examples'), disabler: true)
gpt2_libraries = [have_text ? tarry_text : disabler(), dependency('jansson'), utf8proc]
gpt2 = executable('gpt2', gpt2_sources, dependencies: [launch, libm, gpt2_libraries])

short_examples = []
foreach name : ['first', 'fit', 'log', 'ode']
  short_examples += executable(name, name + '.c', dependencies: tarry)
endforeach

# These run downloaded models.
onnx_examples = {}
stb = dependency('stb', required: get_option('examples'))
if stb.found()
  onnx_examples += {'recognize': [files('onnx/common.c'), stb.as_system()]}
endif
if have_text
  with_sentences = [files('onnx/common.c', 'onnx/sentences.c'), tarry_text]
  onnx_examples += {'similarity': [[], tarry_text], 'search': with_sentences, 'finetune': with_sentences}
endif
onnx_programs = []
foreach name, needs : onnx_examples
  onnx_programs += executable(name, 'onnx' / name + '.c', needs[0], dependencies: [tarry_onnx, needs[1]])
endforeach
