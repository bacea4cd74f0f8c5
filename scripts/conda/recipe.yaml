# rattler-build build --recipe scripts/conda --channel conda-forge --output-dir FOLDER
package:
  name: shardgrad
  version: 0.2.0

source:
  path: ../..

build:
  script:
    - cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=$PREFIX
      -DPython3_EXECUTABLE=$PYTHON
    - cmake --build build --parallel $CPU_COUNT
    - cmake --install build --prefix $PREFIX

requirements:
  build:
    - ${{ compiler('cxx') }}
    - cmake
    - ninja
  host:
    - python 3.13.*
    - pybind11
    - openmpi
    - eigen
    - tbb-devel
    - hdf5 1.14.* nompi*
    - libhwy
    - fmt
    - tomlplusplus
    - zlib
    - zstd
    - libiconv
    - cli11
    - nlohmann_json
    - xxhash
    - fast_float
    - libboost-headers
    - simdjson
    - libarrow
    - libparquet
  run:
    - python
    - numpy
    - pandas
    - tqdm
    - matplotlib-base
    # For programs that link the library.
    - eigen
    - tbb-devel
    - tomlplusplus
    - zlib

tests:
  - script:
      - python $PREFIX/share/shardgrad/examples/first_steps.py
      - shardgrad make-clicks clicks.csv --rows 5000
      - train_ctr --train clicks.csv --epochs 1 --out run
      - predict_ctr --model run --input clicks.csv --output scores.parquet
      - shardgrad-report run

about:
  summary: Distributed CPU training of click-through and recommendation models
