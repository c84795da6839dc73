subdir('cpu')
subdir('gpu')
subdir('ir')
