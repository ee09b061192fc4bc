; Nx x Ny cells of a 2D crystal: rods (TM, square by default) or holes (TE, triangular by default).
; A point defect starts in cell (cx, cy). A line defect runs along the first lattice vector, `beside` rows from it.
(define-param Nx 5) (define-param Ny 5)
(define-param holes 0)
(define-param triangular holes)
(define-param eps 12)
(define-param R 0.2)
(define-param rline -1)  ; radius along the line; negative: no line defect
(define-param rpoint -1) ; radius at the point; negative: no point defect
(define-param cx 0) (define-param cy 0) (define-param beside 0)
(define-param span 1)    ; cells that the point defect covers: 3 for an L3 cavity
(define-param rsecond -1) (define-param sx 0) (define-param sy 0) ; a second point defect
(define-param diagonal 0) ; 1: the line runs along (1, 1); -1: along (1, -1)
(define-param cross 0)    ; 1: a second line, along the second lattice vector
(define-param skew 0)     ; 1: describe the square lattice by the vectors (1, 1) and (0, 1)
(define-param disorder 0) ; every radius is off by up to this share
(define-param target 0)   ; target-freq; 0: the lowest bands
(define-param thickness 0) (define-param depth 4) ; a slab in air, solved for its even modes; 0: a 2D crystal
(define-param bands 40)
(define-param fields 1)  ; 0: frequencies only
(define-param kpoints (list (vector3 0.2 0.3 0)))

(define slab? (> thickness 0))
(define extent (vector3 Nx Ny (if slab? depth no-size)))
(set! geometry-lattice
  (cond ((= triangular 1) (make lattice (size extent) (basis1 1 0) (basis2 0.5 (sqrt 0.75))))
        ((= skew 1) (make lattice (size extent) (basis1 1 1) (basis-size (sqrt 2) 1 1)))
        (else (make lattice (size extent)))))
(set-param! resolution 16)
(define solid (make dielectric (epsilon eps)))
(set! default-material (if (and (= holes 1) (not slab?)) solid air))

(define (on-line? i j)
  (or (zero? (modulo (- j cy beside (* diagonal (- i cx))) Ny))
      (and (= cross 1) (= i cx))))
(define (radius-at i j)
  (cond ((and (>= rpoint 0) (<= cx i (+ cx span -1)) (= j cy)) rpoint)
        ((and (>= rsecond 0) (= i sx) (= j sy)) rsecond)
        ((and (>= rline 0) (on-line? i j)) rline)
        (else R)))
(define dice (seed->random-state 7))
(define (site i j)
  (let ((r (* (radius-at i j) (+ 1 (* disorder (- (random 2.0 dice) 1))))))
    (if (zero? r) '()
        (list (make cylinder (material (if (= holes 1) air solid)) (radius r) (height infinity) (center i j))))))
(define (for-cells n f) (apply append (map f (iota n (- (quotient n 2))))))
(set! geometry
  (append (if slab? (list (make block (material solid) (center 0) (size infinity infinity thickness))) '())
          (for-cells Nx (lambda (i) (for-cells Ny (lambda (j) (site i j)))))))

(set! k-points kpoints)
(set! num-bands bands)
(set! target-freq target)
(set! deterministic? true)
(set-param! tolerance 1e-6)
(apply (cond (slab? run-zeven) ((= holes 1) run-te) (else run-tm)) (if (= fields 1) (list output-dpwr) '()))
